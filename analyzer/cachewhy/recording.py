"""The recorder, for applications that have all of cachewhy installed. See docs/recording.md."""

from cachewhy_recorder import async_recording_client, labelled, record, record_boto3, recording_client

__all__ = ["async_recording_client", "labelled", "record", "record_boto3", "recording_client"]
