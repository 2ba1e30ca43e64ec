"""One request, and the way from it to those like it."""

from typing import NamedTuple

from cachewhy.facade import Connection, request_named
from cachewhy_dashboard.answers.sql import requests_numbered

_SHORTEST_STREAK = 3


class Walk(NamedTuple):
    """A request's place among those of its streak, or among those of its template with the same cause."""

    among: str  # streak or cause
    has_streak: bool
    place: int
    requests: int
    neighbours: dict[str, str]  # ids of the first, previous, next and last, where those are other requests


def walk_from(stored: Connection, request_id: str, among: str | None = None) -> Walk:
    """The request's neighbours. A walk among a cause's requests stays among them, so that a step can be taken back."""
    request = request_named(stored, request_id)
    in_streak = stored.value("select count(*) from requests where streak_no = $no", no=request["streak_no"])
    has_streak = in_streak >= _SHORTEST_STREAK
    among = "streak" if has_streak and among != "cause" else "cause"
    alike = {key: request[key] for key in (("streak_no",) if among == "streak" else ("template_id", "cause"))}
    place, count, *ends = stored.rows(
        f"""with alike as (
            select call_no, (coalesce(epoch_us(started_at), 0), call_no) as moment,
            moment < (coalesce(epoch_us($at::timestamptz), 0), $no::bigint) as is_before,
            call_no != $no and not is_before as is_after
            from requests where {" and ".join(f"{column} = ${column}" for column in alike)}
        )
        select count(*) filter (is_before) + 1, count(*),
        min(moment) filter (is_before)[2], max(moment) filter (is_before)[2],
        min(moment) filter (is_after)[2], max(moment) filter (is_after)[2] from alike""",
        at=request["started_at"],
        no=request["call_no"],
        **alike,
    )[0]
    found = requests_numbered(stored, ends, "request_id")
    named = zip(("first", "previous", "next", "last"), ends, strict=True)
    return Walk(among, has_streak, place, count, {name: found[no]["request_id"] for name, no in named if no in found})
