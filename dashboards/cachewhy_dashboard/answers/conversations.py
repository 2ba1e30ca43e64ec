"""The conversations in the log, and the turns of one."""

from dataclasses import dataclass
from math import ceil

from cachewhy.facade import Connection, Row, request_named
from cachewhy_dashboard.answers.sql import IN_ORDER, query, requests_numbered

MOST_CONVERSATIONS = 200
PAGE_TURNS = 50
MOST_COLUMNS = 160
MOST_REBUILDS = 100


@dataclass
class Conversation:
    """Its turns are rows of `requests`, each with its number from 1 as `turn`."""

    is_known: bool  # otherwise the turns are all the calls of the request's template
    first: Row
    totals: Row
    outline: list[Row]  # one turn for each stretch of the run: the largest rebuild in it, else its last turn
    rebuilds: list[Row]  # the largest, in order
    page: list[Row]  # the page of turns that holds the request
    other_pages: dict[str, str]  # the request that opens the first, previous, next and last page, where there is one


def conversations(stored: Connection) -> list[Row]:
    return stored.records(query("conversations"), most=MOST_CONVERSATIONS)


def conversation_around(stored: Connection, request_id: str) -> Conversation:
    request = request_named(stored, request_id)
    shared = _shared_column(stored, request)
    stored.rows(
        f"""create or replace temp table turns as
        select row_number() over (order by {IN_ORDER}) as turn, call_no, cause, prompt_tokens, read_tokens, cost_usd,
        coalesce(lost_tokens, 0) as lost_tokens from requests where {shared} = $own""",
        own=request[shared],
    )
    totals = stored.records(
        """select count(*) as turns, hit_ratio(read_tokens, prompt_tokens) as hit_ratio, sum(cost_usd) as cost_usd,
        count(*) filter (lost_tokens > 0) as rebuilds, sum(lost_tokens)::bigint as lost_tokens,
        count(*) filter (cause = 'unknown') as unjudged, max(prompt_tokens) as longest_tokens from turns"""
    )[0]
    own = stored.value("select turn from turns where call_no = $no", no=request["call_no"])
    start, last_start = (turn - (turn - 1) % PAGE_TURNS for turn in (own, totals["turns"]))
    starts = {"first": 1, "previous": start - PAGE_TURNS, "next": start + PAGE_TURNS, "last": last_start}
    stretch = f"(turn - 1) // {ceil(totals['turns'] / MOST_COLUMNS)}"
    outline, rebuilds, page, openers = _turns(
        stored,
        f"turn in (select arg_max(turn, (lost_tokens, turn)) from turns group by {stretch})",
        f"lost_tokens > 0 order by lost_tokens desc, turn limit {MOST_REBUILDS}",
        f"turn between {start} and {start + PAGE_TURNS - 1}",
        f"turn in ({', '.join(map(str, starts.values()))})",
    )
    ids = {turn["turn"]: turn["request_id"] for turn in openers if turn["turn"] != start}
    other_pages = {name: ids[turn] for name, turn in starts.items() if turn in ids}
    return Conversation(shared != "template_id", openers[0], totals, outline, rebuilds, page, other_pages)


def _shared_column(stored: Connection, request: Row) -> str:
    """The column that is equal for the turns of this request's conversation."""
    for column in ("conversation", "thread_id"):
        own = request.get(column)
        if own is not None and stored.value(f"select count(*) > 1 from requests where {column} = $own", own=own):
            return column
    return "template_id"


def _turns(stored: Connection, *conditions: str) -> list[list[Row]]:
    """For each condition, the turns that meet it, in order."""
    chosen = [sorted(stored.rows(f"select turn, call_no from turns where {condition}")) for condition in conditions]
    requests = requests_numbered(stored, {call_no for turns in chosen for _, call_no in turns})
    return [[requests[call_no] | {"turn": turn} for turn, call_no in turns] for turns in chosen]
