"""Tells a table of totals from a table of calls, and finds the period and the labels of each of its rows."""

import json
import math
import re
from calendar import monthrange
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewhy.calls import INCLUDES, Bucket, Call
from cachewhy.ingest.formats.fields import Columns
from cachewhy.ingest.rows import Row, folded
from cachewhy.providers.names import provider_of_model
from cachewhy.times import DAY, HOUR, MINUTE

_CLOCK_CHANGE = HOUR  # by which a local day can be shorter or longer
_NOT_LABELS = ("timestamp", "ended_at", "model", "provider", "service", "scope", "api_key", "id")
_ALWAYS_LABELS = ("team", "end_user", "project", "agent", "template", "route")  # also where they hold numbers
_IS_A_LABEL = re.compile(r"(?!\d{4}-\d\d-\d\d)(?!(US[D$]|N/A|null)$).*[^\W\d_]", re.IGNORECASE)  # no time or amount


class Counted(NamedTuple):
    """A row with a count of requests. Only the whole table shows whether it is a call or a total."""

    call: Call
    given_tokens: int  # its input count, as written
    requests: int | None
    row: Row
    columns: Columns


class RunningSum:
    """Finds the line of sums that a spreadsheet has below its rows, where no word marks it."""

    def __init__(self) -> None:
        self._rows = self._tokens = 0

    def is_repeated_by(self, call: Call, given_tokens: int) -> bool:
        if call.started_at or call.model:
            self._rows, self._tokens = self._rows + 1, self._tokens + given_tokens
            return False
        return self._rows > 1 and given_tokens == self._tokens and not call.request_id


def are_totals(rows: list[Counted], has_other_rows: bool) -> bool:
    """They are if one of them counts several calls, or if all start on the hour and none has an id."""
    if has_other_rows:  # so these begin on the minute by chance
        rows = [one for one in rows if not is_doubtful(one.call, one.columns)]
    is_on_the_hour = all(one.call.started_at and not one.call.started_at % HOUR for one in rows)
    has_ids = any(one.call.request_id for one in rows)
    return (bool(rows) and is_on_the_hour and not has_ids) or any((one.requests or 0) > 1 for one in rows)


def is_doubtful(call: Call, columns: Columns) -> bool:
    """Whether a row has an id, as a call does, or its column has a name that may count something else."""
    return bool(call.request_id) or columns["requests"] in (("count",), ("calls",))


def period_seconds(starts: Collection[float]) -> int | None:
    """The length of the periods that begin at these times. None for calendar months."""
    first = min(starts)
    step = math.gcd(*(round(start - first) for start in starts))
    if not step:
        return HOUR if first % DAY else DAY
    least_gap = min(later - earlier for earlier, later in pairwise(sorted(starts)))
    if all(datetime.fromtimestamp(start, UTC).day == 1 for start in starts) and least_gap > 27 * DAY:
        return None
    if step == 7 * DAY and len(starts) > 2:
        return step
    if least_gap >= DAY - _CLOCK_CHANGE and len({start % DAY for start in starts}) <= 2:
        return DAY
    return max(MINUTE, math.gcd(step, HOUR))


def bucket_of(one: Counted, start: float, seconds: int | None) -> Bucket:
    call, month = one.call, datetime.fromtimestamp(start, UTC)
    end = one.row.time(*one.columns.get("ended_at", ()))
    end = end or start + (seconds or monthrange(month.year, month.month)[1] * DAY)
    prompt = one.given_tokens if call.convention == INCLUDES else call.prompt_tokens
    counts = (prompt, call.read_tokens, call.write_tokens, call.long_write_tokens, call.output_tokens)
    provider = call.provider or provider_of_model(call.model) or "unknown"
    bucket = Bucket(start, end, provider, call.model, one.requests, *counts)
    bucket.flags, bucket.api_key, bucket.scope, bucket.service = call.flags, call.api_key, call.scope, call.service
    bucket.tier, bucket.labels = call.tier, _labels(one)
    return bucket


def _labels(one: Counted) -> str | None:
    """Hashes of the row's other columns that hold words, as the table may be grouped by any of them."""
    own = {folded(key) for field in _NOT_LABELS for key in one.columns.get(field, ())}
    named = {folded(key) for field in _ALWAYS_LABELS for key in one.columns.get(field, ())}
    found = {
        xxh3_64_hexdigest(key.encode()): xxh3_64_hexdigest(str(value).strip().encode())
        for key, value in one.row.fields.items()
        if key not in own
        and isinstance(value, str | int)
        and (key in named or key.endswith("id") or _IS_A_LABEL.match(str(value)))
    }
    return json.dumps(found, sort_keys=True) if found else None
