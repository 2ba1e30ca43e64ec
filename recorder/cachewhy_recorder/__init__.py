"""Makes the providers' SDKs write cachewhy's exchange log. See docs/recording.md."""

from cachewhy_recorder.boto import record_boto3
from cachewhy_recorder.clients import async_recording_client, record, recording_client
from cachewhy_recorder.labels import labelled

__all__ = ["async_recording_client", "labelled", "record", "record_boto3", "recording_client"]
