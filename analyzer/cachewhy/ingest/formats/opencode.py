"""OpenCode's messages, as its database, its export command, its server and its older storage folder hold them."""

from cachewhy.config import Config
from cachewhy.ingest.apis.settings import with_setting
from cachewhy.ingest.apis.usage import exclusive
from cachewhy.ingest.completion import folder_name
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.rows import Row
from cachewhy.providers.names import known_provider
from cachewhy.times import elapsed_ms


class OpenCode(Format):
    name = "opencode"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        is_export = row.has("messages") and (row.row("info").text("id") or "").startswith("ses")
        return is_export or _message(row).has("sessionID", "role", "time", "modelID", "tokens")

    def read(self, record: bytes) -> None:
        row = Row(record)
        if not row.has("messages"):
            self._add(_message(row))
        for message in row.json("messages") or ():
            with self.part("a message"):
                self._add(_message(Row(message)))

    def _add(self, message: Row) -> None:
        """Add a message's call. Its `step-finish` parts repeat the same counts, and are left alone."""
        tokens, times = message.row("tokens"), message.row("time")
        cache, output = tokens.row("cache"), (tokens.count("output") or 0) + (tokens.count("reasoning") or 0)
        call = exclusive(tokens.count("input") or 0, cache.count("read"), cache.count("write"), None, output)
        if not call.prompt_tokens:
            self.batch.tally.failed_calls += message.get("error") is not None
            return
        call.request_id, call.model = message.text("id"), message.text("modelID")
        call.provider = known_provider(message.text("providerID"))
        call.started_at = times.time("created")
        call.duration_ms = elapsed_ms(call.started_at, times.time_if_any("completed"))
        call.conversation, call.service = message.text("sessionID"), "OpenCode"
        call.client, call.agent = "opencode", message.text("agent", "mode")
        folders = message.row("path")
        call.project = folder_name(folders.text("root")) or folder_name(folders.text("cwd"))
        call.settings = with_setting(None, "effort", message.text("variant"))
        self.batch.add(call)


def _message(row: Row) -> Row:
    return row.row("info") if row.has("info") else row
