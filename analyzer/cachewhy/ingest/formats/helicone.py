"""Rows from Helicone's export tool."""

from cachewhy.calls import REMAPPED, UNCLEAR
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import call_in
from cachewhy.ingest.apis.usage import exclusive, inclusive
from cachewhy.ingest.completion import end_user_named
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping, describe_maker
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import joined_tags
from cachewhy.providers.names import provider_named


class Helicone(Format):
    name = "helicone"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("request_created_at", "response_status")

    def read(self, record: bytes) -> None:
        row = Row(record)
        if (row.text("cache_reference_id") or "").strip("0-"):
            self.batch.tally.replayed_responses += 1
            return
        if not 200 <= (row.number("response_status") or 200) < 400:
            self.batch.tally.failed_calls += 1
            return
        provider = provider_named(row.text("provider"))
        if not (call := call_in(row.json("response_body"))):
            given = row.count("prompt_tokens")
            if given is None:
                raise ValueError("it has no prompt_tokens")
            read, write = row.count("prompt_cache_read_tokens"), row.count("prompt_cache_write_tokens")
            output, cached = row.count("completion_tokens"), (read or 0) + (write or 0)
            adds_up = row.count("total_tokens") == given + cached + (output or 0)
            excludes = provider in ("anthropic", "aws") or given < cached or adds_up
            call = (exclusive if excludes else inclusive)(given, read, write, None, output)
            call.convention = UNCLEAR
        properties = row.row("properties", "request_properties")
        call.request_id = call.request_id or row.text("request_id")
        call.model = call.model or row.text("response_model", "model", "request_model")
        call.provider = None if provider == "custom" else provider
        call.started_at = row.time("request_created_at")
        call.duration_ms, call.first_token_ms = row.number("delay_ms"), row.number("time_to_first_token") or None
        call.label, call.conversation = row.text("prompt_id"), properties.text("Helicone-Session-Id")
        call.tags = joined_tags(row.json("properties", "request_properties"))
        call.end_user = end_user_named(row.text("request_user_id"))
        describe_maker(call, properties)
        apply_mapping(call, record, self.batch)
        call.flags |= REMAPPED
        self.add(call, row.json("request_body"), row.text("target_url"))
