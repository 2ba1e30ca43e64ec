"""HTTP clients for the official `anthropic` and `openai` SDKs that write the exchange log. See docs/recording.md."""

from cachewhy.recording.clients import async_recording_client, labelled, record, recording_client

__all__ = ["async_recording_client", "labelled", "record", "recording_client"]
