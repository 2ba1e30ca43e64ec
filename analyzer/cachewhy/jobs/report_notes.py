"""The notes under a report's figures: what the logs lack, and what was left out."""

from collections.abc import Iterator

from cachewhy.store import Row, figures
from cachewhy.store.connection import Connection
from cachewhy.store.figures import Totals
from cachewhy.store.selection import Selection
from cachewhy.words import moment

# By the count that each reports: a field of `Totals`, or one that `notes` works out.
_WORDINGS = {
    "unpriced": "Calls with no known price, left out of all dollars: {} ({models}). "
    "Add a price or an alias in cachewhy.toml.",
    "partial": "Templates whose log looks partial or sampled: {}. Many of their reads have no logged write, so "
    "their waste is an upper bound, and no finding rests on a missing call.",
    "without_bodies": "Calls with no request body: {}. Their causes and unread writes are estimates from counts. "
    "Log bodies to see where a prompt diverges (docs/recording.md), or name them with --field request=NAME.",
    "grouped": "Templates with no bodies and no label, grouped by who made the calls: {}.",
    "without_cache_counts": "Calls that report no cache counts, left out of the hit ratios: {}.",
    "contradictory": "Calls whose counts contradict each other, kept and flagged: {}.",
    "without_time": "Calls with no time: {}. Their files replay alone, in file order, at today's prices, and "
    "nothing expires. If a log has times under an unusual name, pass --field timestamp=NAME.",
    "with_stray_time": "Calls with a stray time, far from all others: {}, such as {stray}. They count in the "
    "totals, but move no period or pace. Check the clock that wrote them.",
    "with_impossible_output": "Calls with an impossible output count, which is left out of the totals: {}.",
    "with_cut_bodies": "Calls whose body the logger cut or redacted: {}. A change in the missing part cannot be seen.",
    "with_rebuilt_bodies": "Calls whose body the logger rebuilt: {}. Paths are into the rebuilt body. It may lack "
    "cache markers, and key order is never blamed.",
    "without_markers": "Calls that used the cache although their logged body has no cache marker: {}. The export "
    "left the markers out, or a gateway added them. Their places are estimates from the counts.",
    "with_estimated_writes": "Calls whose write count is an estimate from their billed cache cost: {}.",
    "with_estimated_price": "Calls whose price is an estimate, as the price list has no exact entry or the log "
    "does not show how long their writes last: {}.",
}


def notes(stored: Connection, totals: Totals, templates: list[Row]) -> list[str]:
    """What limits these figures, and what to do about it."""
    models = ", ".join(sorted(totals["unpriced_models"] or ())[:10])
    counts: Row = {
        **totals,
        "without_bodies": totals["requests"] - totals["with_bodies"],
        "partial": sum(template["is_partial"] for template in templates),
        "grouped": sum(template["basis"] == "grouping" for template in templates),
    }
    found = [
        wording.format(f"{counts[key]:,}", models=models, stray=totals["first_stray"])
        for key, wording in _WORDINGS.items()
        if counts[key]
    ]
    if totals["requests"]:
        for formats, calls in figures.double_logging(stored):
            found.append(
                f"{' and '.join(formats)} logs seem to hold the same {calls:,} calls under different ids, so they are "
                "counted twice. Drop one with `cachewhy prune --source`."
            )
    return found + figures.log_notes(stored)


def left_out_notes(stored: Connection, selection: Selection) -> Iterator[str]:
    untimed, pruned_before = figures.left_out(stored)
    if untimed and (selection.since or selection.until):
        yield f"Calls with no time, left out because a period was given: {untimed:,}."
    if pruned_before:
        yield f"Calls before {moment(pruned_before)} were pruned, and are left out of later runs too."
