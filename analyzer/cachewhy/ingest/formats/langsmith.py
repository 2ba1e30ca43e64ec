"""LangSmith runs: API and SDK dumps, upload captures in two halves, and Parquet exports."""

import polars as pl

from cachewhy.calls import REMAPPED
from cachewhy.config import Config
from cachewhy.ingest.apis.responses import as_usage, call_in
from cachewhy.ingest.apis.usage import call_from, reconciled
from cachewhy.ingest.batch import Batch, Tally
from cachewhy.ingest.formats import langchain
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.formats.fields import apply_mapping
from cachewhy.ingest.formats.trees import innermost
from cachewhy.ingest.json_values import as_dict
from cachewhy.ingest.rows import Row
from cachewhy.ingest.secrets import joined_tags
from cachewhy.ingest.sources import Source
from cachewhy.providers.names import provider_named
from cachewhy.times import elapsed_ms, seconds_if_any


class LangSmith(Format):
    name = "langsmith"
    has_span_trees = True
    reads_in_parts = False

    def __init__(self, batch: Batch, source: Source) -> None:
        super().__init__(batch, source)
        self._unfinished: dict[str | None, Row] = {}
        self._early_patches: dict[str | None, Row] = {}
        self._settled: set[str | None] = set()

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("dotted_order") or (row.has("run_type") and row.has_any("trace_id", "inputs"))

    def read(self, record: bytes) -> None:
        self._run(Row(record))

    def _run(self, row: Row) -> None:
        run_id = row.text("id")
        if run_id and (parent := row.text("parent_run_id")):
            self.batch.links[run_id] = parent
        for child in row.json("child_runs") or ():
            with self.part("a child run"):
                self._run(Row(child))
        if other_half := self._unfinished.pop(run_id, None) or self._early_patches.pop(run_id, None):
            row.fields = other_half.fields | {key: value for key, value in row.fields.items() if value}
        kind = row.text("run_type")
        if kind == "llm" and (row.json("outputs") or row.get("error", "end_time")):
            self._settled.add(run_id)
            self._add(row)
        elif kind and kind != "llm":
            self._settled.add(run_id)
        elif run_id not in self._settled:
            (self._unfinished if kind else self._early_patches)[run_id] = row

    def finish(self) -> None:
        self.batch.tally.failed_calls += len(self._unfinished)

    def _add(self, row: Row) -> None:
        outputs, extra = as_dict(row.get("outputs")), as_dict(row.get("extra"))
        metadata = Row(as_dict(extra.get("metadata")))
        columns = {
            "input_tokens": row.count("prompt_tokens") or None,
            "output_tokens": row.count("completion_tokens"),
            "input_token_details": row.json("prompt_token_details"),
        }
        usage = outputs.get("usage_metadata") or metadata.json("usage_metadata") or columns
        # LangChain's own result, or the response that one of the SDK's wrappers kept
        original = langchain.call_in_result(outputs) or call_in(outputs)
        if not (call := reconciled(call_from(as_usage(usage)), original)):
            if not row.get("error"):
                raise ValueError("the run has no usage; export its outputs too")
            self.batch.tally.failed_calls += 1
            return
        call.link = row.text("id")
        call.request_id = call.request_id or Row(outputs).text("id") or call.link
        call.model = call.model or Row(outputs).text("model") or metadata.text("ls_model_name")
        call.provider = provider_named(metadata.text("ls_provider"))
        call.started_at = row.time("start_time")
        call.duration_ms = elapsed_ms(call.started_at, row.time_if_any("end_time"))
        tokens = (event.get("time") for event in row.json("events") or () if event.get("name") == "new_token")
        first_token_at = row.time_if_any("first_token_time") or seconds_if_any(next(tokens, None))
        call.first_token_ms = elapsed_ms(call.started_at, first_token_at)
        call.conversation = metadata.text("thread_id", "conversation_id", "session_id")
        call.label, call.service = metadata.text("lc_hub_repo"), row.text("session_name")
        call.tags = joined_tags(row.json("tags"))
        call.flags |= REMAPPED
        langchain.describe_run(call, metadata)
        apply_mapping(call, row.fields, self.batch)
        inputs = as_dict(row.get("inputs"))
        self.add(call, langchain.body_of(inputs, as_dict(extra.get("invocation_params"))) or inputs)

    @staticmethod
    def combine(calls: pl.DataFrame, links: dict[str, str], tallies: list[Tally]) -> pl.DataFrame:
        return innermost(calls, links)
