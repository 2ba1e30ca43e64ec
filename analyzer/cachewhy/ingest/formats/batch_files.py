"""OpenAI and Anthropic batch results, joined with their input files on `custom_id`."""

import polars as pl

from cachewhy.call_frames import PROMPT_COLUMNS
from cachewhy.calls import Call
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import as_response, call_of
from cachewhy.ingest.batch import Tally
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import dig
from cachewhy.ingest.rows import Row

_INPUT = "batch input"  # the `tier` of a row that only carries a prompt, until `combine` has used it
_AMBIGUOUS = "Several batch inputs share a custom_id with different prompts. Put each batch in a folder of its own."
_ALL_WROTE = (
    "In a batch, calls wrote the cache and none read it. A batch's requests run at the same time, so this need not be "
    "the prompt's fault. Send one request first, with the long cache lifetime, and the batch once it has answered."
)


class BatchFile(Format):
    name = "batch"
    resumes = False
    _writers = _readers = 0

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        if not row.has("custom_id"):
            return False
        is_input = row.has_any("body", "params") and not row.has_any("response", "usage")
        is_output = row.row("response").has("body") or row.row("result").has("type") or row.has("response", "error")
        return is_input or is_output

    def read(self, record: bytes) -> None:
        row = Row(record)
        if body := row.json("body", "params"):
            self.add(Call(0, tier=_INPUT, request_id=_INPUT, link=row.text("custom_id")), body)
            return
        response = dig(row.get("response"), "body") or dig(row.get("result"), "message")
        if not (call := call_of(as_response(response))):
            self.batch.tally.failed_calls += 1
            return
        call.tier, call.link = "batch", row.text("custom_id")
        self._writers += bool(call.write_tokens)
        self._readers += bool(call.read_tokens)
        self.batch.add(call)

    def finish(self) -> None:
        if self._writers > 1 and not self._readers:
            self.batch.tally.notes.add(_ALL_WROTE)

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        """A `custom_id` is unique only within its batch, so the folder and then the model narrow the match."""
        is_input = pl.col("tier").eq_missing(_INPUT)
        folder = pl.col("source_file").cast(pl.String).str.replace(r"[^/\\!]*$", "").alias("folder")
        inputs = calls.filter(is_input).select("link", *PROMPT_COLUMNS, "source_file", folder, sent_model="model")
        results = calls.filter(~is_input).drop(*PROMPT_COLUMNS).with_row_index("result")
        is_sent_model = pl.col("model").cast(pl.String).str.starts_with(pl.col("sent_model").cast(pl.String))
        closeness = 2 * (pl.col("folder") == pl.col("folder_right")) + is_sent_model
        matches = (
            results.select("result", "link", "model", folder)
            .join(inputs, on="link")
            .filter(closeness.fill_null(0) == closeness.fill_null(0).max().over("result"))
            .unique(["result", "blocks"])
        )
        sure = matches.filter(pl.len().over("result") == 1).select("result", *PROMPT_COLUMNS)
        input_counts = dict(inputs.group_by("source_file").len().iter_rows())
        for tally in tallies:
            tally.calls -= input_counts.get(tally.name, 0)
            if tally.calls and len(sure) < len(matches):
                tally.notes.add(_AMBIGUOUS)
        return results.join(sure, on="result", how="left").select(calls.columns)
