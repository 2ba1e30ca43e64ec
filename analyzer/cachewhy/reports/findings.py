"""Findings and causes, as parts of the report and of a template's explanation."""

from collections.abc import Iterator

from cachewhy.reports.document import Contrast, Heading, Paragraph, Part, Table, table
from cachewhy.store import Row
from cachewhy.store.acceptances import Acceptance
from cachewhy.store.figures import CauseCount
from cachewhy.words import counted, moment, number, percent, plain, usd, usd_a_day

STREAKS = {
    "creation_only": "wrote the cache and read nothing",
    "stalled": "read no more than the one before and wrote in vain",
    "no_read": "were long enough to cache and read nothing",
}
_NO_FINDINGS = "None: no recurring miss that a change of yours would cure."


def findings(rows: list[Row], limit: int, causes: list[CauseCount], is_priced: bool) -> Iterator[Part]:
    if not rows:
        unknown = sum(row["requests"] for row in causes if row["cause"] == "unknown")
        doubts = [f"{counted(unknown, 'call')} could not be judged"] if unknown else []
        doubts += [] if is_priced else ["some calls have no price"]
        yield Paragraph(f"None proven: {' and '.join(doubts)}." if doubts else _NO_FINDINGS)
    accepted = [row for row in rows if is_accepted(row)]
    rows = [row for row in rows if not is_accepted(row)]
    for row in rows[:limit]:
        yield Heading(f"{row['rank']}. {row['template']}", 3)
        yield Paragraph(_standing(row), lead=_headline(row))
        if row["acceptance"] and row["status"] != "resolved":
            yield Paragraph(_lapsed(row["acceptance"]))
        yield Paragraph(row["summary"])
        if row["now"] is not None and row["was"] is not None and row["cause"] == "prefix_changed":
            yield Contrast(("was", "now"), (row["was"], row["now"]), row["caret"])
        if streak := row["streak"]:
            since = f", from {moment(streak['started_at'])}" if streak["started_at"] else ""
            yield Paragraph(f"{streak['requests']:,} requests in a row {STREAKS[streak['kind']]}{since}.")
        is_open = row["status"] != "resolved"
        if is_open:
            yield Paragraph(row["fix"], lead="Fix:")
        if is_open and row["fix_before"] and row["fix_after"]:
            yield Contrast(("before", "after"), (row["fix_before"], row["fix_after"]))
        yield Paragraph(f"Finding {row['finding_id']} · cachewhy explain {row['example_request_id']}", is_aside=True)
    if len(rows) > limit:
        yield Paragraph(f"And {len(rows) - limit:,} more. Raise --limit, or query the `findings` view.", is_aside=True)
    if accepted:
        yield Heading("Accepted", 3)
    for row in accepted:
        ends_at = row["acceptance"]["ends_at"]
        until = f", until {moment(ends_at)}" if ends_at else ""
        about = f"{row['cause']}, {_headline(row)}. Finding {row['finding_id']}, accepted{until}"
        yield Paragraph(f"{about}: {row['acceptance']['note']}", lead=f"{row['template']}:")


def is_accepted(finding: Row) -> bool:
    return bool(finding["acceptance"] and finding["acceptance"]["is_in_force"] and finding["status"] != "resolved")


def _lapsed(acceptance: Acceptance) -> str:
    if acceptance["has_grown"]:
        return f"It was accepted at {usd(acceptance['accepted_usd_per_day'])} a day, and has more than doubled."
    return f"It was accepted until {moment(acceptance['ends_at'])}."


def _headline(finding: Row) -> str:
    if finding["cause"] == "unknown":
        return "Cannot be judged"
    if finding["saving_usd"] is None:
        return f"{number(finding['lost_tokens'])} tokens lost (no price known)"
    if finding["status"] == "resolved":
        return f"Resolved: {usd(finding['saving_usd'])} was avoidable"
    daily = finding["saving_usd_per_day"]
    return f"{usd(finding['saving_usd'])} avoidable" + ("" if daily is None else f" ({usd_a_day(daily)} at this rate)")


def causes_table(rows: list[CauseCount]) -> Table:
    return table(
        rows, {"Cause": ("cause", plain), "Requests": ("requests", number), "Tokens lost": ("lost_tokens", number)}
    )


def _standing(finding: Row) -> str:
    extent = f"· {finding['cause']} in {counted(finding['requests'], 'request')}"
    ratio, achieved = finding["hit_ratio_after_fix"], finding["achieved_saving_usd"]
    if finding["status"] == "resolved":
        saved = "" if achieved is None else f" · the change has saved {usd(achieved)} since"
        return f"{extent} · last seen {moment(finding['last_seen_at'])}{saved}"
    after = "" if ratio is None else f", about {percent(ratio)} with the fix"
    since = f", since {moment(finding['first_seen_at'])}" if finding["first_seen_at"] else ""
    return f"{extent} · hit ratio {percent(finding['hit_ratio'])}{after} · {finding['status']}{since}"
