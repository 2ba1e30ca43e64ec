"""One request in its surroundings: its streak, its conversation, and its prompt as blocks."""

from dataclasses import dataclass
from typing import NamedTuple

from cachewhy.analysis.divergence.locating import tool_name
from cachewhy.errors import ConfigError
from cachewhy.prompts import layout as at
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.store import Row
from cachewhy.store.connection import Connection, query
from cachewhy.store.lookups import call_named

MOST_CONVERSATIONS = 200
MOST_TURNS = 200
_IN_ORDER = "order by started_at, call_no"
_BASES = {"logged": "conversation", "opening": "opening", "neighbours": "template_id"}  # the best first
_KINDS = {at.TOOL_USE: "tool call", at.TOOL_RESULT: "tool result", at.MEDIA: "image or file"}


class Block(NamedTuple):
    number: int
    block_id: int
    section: str  # tools, system or messages
    path: str
    label: str  # a tool's name, else the role and the kind of content
    size: int
    marker: int | None
    text: str | None  # None where no text is kept


class Steps(NamedTuple):
    """A request's place among those of its streak, else of its template with the same cause."""

    is_streak: bool
    place: int
    requests: int
    neighbours: dict[str, str]  # ids of the first, previous, next and last, where those are other requests


@dataclass
class Conversation:
    basis: str  # logged, opening or neighbours
    name: str | None
    turns: list[Row]
    first_turn: int
    totals: Row


def stored_call(stored: Connection, request_id: str) -> Row:
    if call := call_named(stored, request_id):
        return call
    raise ConfigError(f"No request is called {request_id!r}. It may have been pruned, or be in another database.")


def blocks_of(call: Row, texts: Texts) -> list[Block]:
    layout, found = call["layout"], []
    markers, sizes, traits = at.markers(layout), at.block_sizes(layout), at.block_traits(layout)
    for number, block_id in enumerate(at.block_ids(call["blocks"])):
        payload = texts(block_id)
        role, body = role_and_body(payload) if payload else ("", None)
        if traits[number] & at.FORM_MASK == at.TOOL:
            section, label = "tools", tool_name(payload) or "tool"
        else:
            section = "system" if number < call["head_blocks"] else "messages"
            label = " ".join(filter(None, (role, _KINDS.get(traits[number] & at.KIND_MASK)))) or section
        path, text = at.block_path(call["dialect"], layout, number), body and body.decode(errors="replace")
        found.append(
            Block(number, block_id, section, path, label, sizes[number], markers.get(number + 1), text or None)
        )
    return found


def steps_around(stored: Connection, call: Row) -> Steps:
    is_streak = stored.value("select count(*) >= 3 from selected_calls where streak_no = $no", no=call["streak_no"])
    alike = {key: call[key] for key in (("streak_no",) if is_streak else ("template_id", "cause"))}
    place, count, *ends = stored.rows(
        f"""with alike as (
            select call_no, (coalesce(started_at, 0), call_no) as moment,
            moment < ($at::double, $no::bigint) as is_before, call_no != $no and not is_before as is_after
            from selected_calls where {_matching(alike)}
        )
        select count(*) filter (is_before) + 1, count(*),
        min(moment) filter (is_before)[2], max(moment) filter (is_before)[2],
        min(moment) filter (is_after)[2], max(moment) filter (is_after)[2] from alike""",
        at=call["started_at"] or 0,
        no=call["call_no"],
        **alike,
    )[0]
    listed = ", ".join(str(call_no) for call_no in ends if call_no is not None) or "null"
    ids = dict(stored.rows(f"select call_no, request_id from selected_calls where call_no in ({listed})"))
    named = zip(("first", "previous", "next", "last"), ends, strict=True)
    return Steps(is_streak, place, count, {name: ids[call_no] for name, call_no in named if call_no is not None})


def conversations(stored: Connection) -> list[Row]:
    return stored.records(query("conversations"), most=MOST_CONVERSATIONS)


def conversation_around(stored: Connection, request_id: str) -> Conversation:
    """The turns around a request. Where the log shows no conversation, they are its template's calls."""
    call = stored_call(stored, request_id)
    shared = (basis for basis, key in _BASES.items() if _count_alike(stored, call, key) > 1)
    basis = next(shared, "neighbours")
    chosen = {_BASES[basis]: call[_BASES[basis]]}
    members = f"from selected_calls where {_matching(chosen)}"
    earlier = f"(coalesce(started_at, 0), call_no) < ({call['started_at'] or 0!r}::double, {call['call_no']})"
    before, count = stored.rows(f"select count(*) filter ({earlier}), count(*) {members}", **chosen)[0]
    skipped = max(0, min(before - MOST_TURNS // 2, count - MOST_TURNS))
    numbers = stored.rows(f"select call_no {members} {_IN_ORDER} limit {MOST_TURNS} offset {skipped}", **chosen)
    shown = f"from requests where call_no in ({', '.join(str(call_no) for (call_no,) in numbers)})"
    totals = stored.records(
        f"""select {count} as all_turns, hit_ratio(read_tokens, prompt_tokens) as hit_ratio, sum(cost_usd) as cost_usd,
        count(*) filter (lost_tokens > 0) as rebuilds, sum(lost_tokens)::bigint as lost_tokens {shown}"""
    )[0]
    turns = stored.records(f"select * {shown} {_IN_ORDER}")
    return Conversation(basis, call["conversation"], turns, skipped + 1, totals)


def _count_alike(stored: Connection, call: Row, column: str) -> int:
    return int(stored.value(f"select count(*) from selected_calls where {column} = $own", own=call[column]))


def _matching(values: Row) -> str:
    return " and ".join(f"{column} = ${column}" for column in values)
