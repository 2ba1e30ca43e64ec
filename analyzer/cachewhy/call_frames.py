"""The columns that carry calls and buckets through a run. They are not in calls.py, which needs no Polars."""

from typing import Any

import msgspec
import polars as pl

from cachewhy.calls import Bucket, Call, Prompt

CACHED_TOKENS = pl.sum_horizontal("read_tokens", "write_tokens")

_HASH_FIELDS = ("wording", "variant", "opening", "cached_prefix", "last_block")


def _schema(record: type[msgspec.Struct]) -> pl.Schema:
    kinds: dict[Any, pl.DataType] = {int: pl.Int64(), float: pl.Float64(), str: pl.String(), bytes: pl.Binary()}
    kinds_or_null = {**kinds, **{kind | None: dtype for kind, dtype in kinds.items()}}
    fields = [field for field in msgspec.structs.fields(record) if field.name != "prompt"]
    return pl.Schema({f.name: pl.UInt64() if f.name in _HASH_FIELDS else kinds_or_null[f.type] for f in fields})


CALL_COLUMNS, PROMPT_COLUMNS, BUCKET_COLUMNS = _schema(Call), _schema(Prompt), _schema(Bucket)


def to_frame(records: list[Call] | list[Prompt] | list[Bucket], columns: pl.Schema) -> pl.DataFrame:
    """One row per record. Columns that no record fills are left out."""
    fields = zip(columns.items(), zip(*map(msgspec.structs.astuple, records), strict=True), strict=False)
    return pl.DataFrame(
        [
            pl.Series(name, values, kind)
            for (name, kind), values in fields
            if values[0] is not None or values.count(None) < len(values)
        ]
    )


def calls_frame(calls: list[Call]) -> pl.DataFrame:
    """One row per call, with the prompt's columns beside the call's."""
    frame = to_frame(calls, CALL_COLUMNS)
    if not (prompts := [call.prompt for call in calls if call.prompt]):
        return frame
    has_body = pl.Series([call.prompt is not None for call in calls])
    bodies = to_frame(prompts, PROMPT_COLUMNS).select(pl.all().gather(pl.when(has_body).then(has_body.cum_sum() - 1)))
    return frame.hstack(bodies)
