"""The answers of `explain` and `whatif`, as documents."""

from collections.abc import Iterator

from cachewhy.divergence.locating import Divergence
from cachewhy.jobs.explanation import RequestExplanation, TemplateExplanation
from cachewhy.plans.changes import CHANGES
from cachewhy.reports.document import Column, Contrast, Heading, Paragraph, Part, table
from cachewhy.reports.findings import causes_table, findings
from cachewhy.store import Row
from cachewhy.tokens import are_exact_for, token_at
from cachewhy.words import LEAST_USD, counted, moment, number, percent, period, place, plain, spoken, usd


def request_document(explained: RequestExplanation) -> Iterator[Part]:
    from cachewhy.causes import CAUSES

    row = explained.request
    cause = CAUSES[row["cause"]]
    yield Heading(f"Request {row['request_id']}", 1)
    origin = f"{row['source_file']}, line {row['source_line']}"
    yield Paragraph(
        f"{moment(row['started_at'])} · {plain(row['model'])} · {row['template']} ({row['template_id']}) · {origin}",
        is_aside=True,
    )
    yield Paragraph(
        f"{number(row['prompt_tokens'])} prompt tokens: {number(row['read_tokens'])} read, "
        f"{number(row['write_tokens'])} written, {number(row['uncached_tokens'])} uncached. Cost "
        f"{usd(row['cost_usd'])}, wasted writes {usd(row['wasted_write_usd'])}."
    )
    yield Paragraph(cause.explanation, lead=f"{cause.slug}{' (inferred from counts)' if row['is_inferred'] else ''}:")
    if row["reference_request_id"]:
        idle = "" if row["idle_seconds"] is None else f"; the prefix was last used {spoken(row['idle_seconds'])} before"
        lost = f" About {row['lost_tokens']:,} tokens were lost." if row["lost_tokens"] else ""
        yield Paragraph(f"{row['reference_request_id']}{idle}.{lost}", lead="Reference:")
    if row["detail"]:
        yield Paragraph(row["detail"])
    if row["path"]:
        yield from _change(Divergence(*(row[field] for field in Divergence._fields[:-1])), row["token_index"])
        if row["now"] and row["caret"] is not None and (token := token_at(row["now"], row["caret"])):
            exactness = "exact" if are_exact_for(row["model"]) else "approximate for this model"
            yield Paragraph(f'"{token}" (boundaries are {exactness})', lead="Diverging token:")
        yield Paragraph(f"The cache fell back to token {row['read_tokens']:,}.")
    for change in explained.later_changes:
        yield from _change(change)
    if row["template_fix"]:
        yield Paragraph(row["template_fix"], lead="Fix:")
        if row["fix_before"]:
            yield Contrast(("before", "after"), (row["fix_before"], row["fix_after"]))
    elif row["cause"] not in ("hit", "cold_start"):
        yield Paragraph(cause.remedy, lead="In general:")


def template_document(explained: TemplateExplanation) -> Iterator[Part]:
    row = explained.template
    yield Heading(f"Template {row['name']}", 1)
    yield Paragraph(
        f"{row['template_id']} · {row['basis']} · {period(row['first_seen_at'], row['last_seen_at'])}", is_aside=True
    )
    yield Paragraph(
        f"{counted(row['requests'], 'request')} · hit ratio {percent(row['hit_ratio'])} · cost {usd(row['cost_usd'])} "
        f"· wasted writes {'at most ' if row['is_partial'] else ''}{usd(row['wasted_write_usd'])}"
    )
    if row["hit_first_token_ms"] or row["miss_first_token_ms"]:
        hit, miss = (row[key] and f"{row[key]:,.0f} ms" for key in ("hit_first_token_ms", "miss_first_token_ms"))
        yield Paragraph(f"Mean time to the first token: hits {plain(hit)}, misses {plain(miss)}.")
    yield Heading("Findings")
    yield from findings(explained.findings, len(explained.findings), explained.causes, row["cost_usd"] is not None)
    yield Heading("Causes")
    yield causes_table(explained.causes)
    if explained.versions:
        yield Heading("Versions")
    for version in explained.versions:
        edit = f" The {version['change']} changed." if version["change"] else ""
        edit = f" Changed in {version['path']}." if version["path"] else edit
        varies = " It differs from call to call." if version["is_changing"] else ""
        figures = f"{counted(version['requests'], 'request')}, hit ratio {percent(version['hit_ratio'])}"
        yield Paragraph(
            f"from {moment(version['started_at'])}: {figures}.{edit}{varies}", lead=f"Version {version['version']}"
        )
        if version["was"] is not None and version["now"] is not None:
            yield Contrast(("was", "now"), (version["was"], version["now"]))
    if explained.streaks:
        yield Heading("Longest streaks")
        columns: dict[str, Column] = {
            "Kind": ("kind", plain),
            "From": ("started_at", moment),
            "Requests": ("requests", number),
        }
        yield table(explained.streaks, columns | {"Wasted": ("wasted_write_usd", usd)}, text_columns=2)


def differences_document(changes: list[Divergence]) -> Iterator[Part]:
    if not changes:
        yield Paragraph("The prompts, models, settings and markers are identical.")
    for change in changes:
        yield from _change(change)


def whatif_document(rows: list[Row], limit: int) -> Iterator[Part]:
    starts, ends = ([row[key] for row in rows if row[key]] for key in ("first_at", "last_at"))
    yield Heading(f"What if: {period(min(starts, default=None), max(ends, default=None))}", 1)
    effective = [row for row in rows if abs(row["saving_usd"] or 0) >= LEAST_USD]
    changes = dict.fromkeys(row["change"] for row in rows)
    for change in changes:
        own = [row for row in rows if row["change"] == change]
        if len(changes) < len(CHANGES) or any(row["change"] == change for row in effective):
            savings = [row["saving_usd"] for row in own if row["saving_usd"] is not None]
            yield Paragraph(verdict(change, sum(savings) if savings else None), lead=f"{change}:")
    columns: dict[str, Column] = {
        "Template": ("template", plain),
        "Change": ("change", plain),
        "Cost": ("cost_usd", usd),
        "Saving": ("saving_usd", usd),
        "Hit ratio": ("hit_ratio", percent),
        "After": ("hit_ratio_after", percent),
        "Reads reproduced": ("reproduced", plain),
    }
    shown = [
        row | {"reproduced": f"{row['reproduced_reads']:,} of {row['logged_reads']:,}"}
        for row in (effective or rows)[:limit]
    ]
    yield table(shown, columns, text_columns=2)
    yield Paragraph(
        "Savings are estimates, and a negative one is a loss. The last column counts the logged reads that the "
        "replay of the unchanged traffic predicts.",
        is_aside=True,
    )


def verdict(change: str, saving_usd: float | None) -> str:
    if saving_usd is None:
        return "cannot be judged: the log lacks a price, times or request bodies."
    if abs(saving_usd) < LEAST_USD:
        return "makes no difference."
    if change == "no-caching" and saving_usd > 0:
        return f"saves {usd(saving_usd)}: caching costs more than it saves."
    return f"saves {usd(saving_usd)}." if saving_usd > 0 else f"loses {usd(-saving_usd)}."


def _change(change: Divergence, token_index: int | None = None) -> Iterator[Part]:
    yield Paragraph(f"in {place(change.path, change.char_offset, token_index)}", lead=change.change)
    if change.was is not None and change.now is not None:
        yield Contrast(("was", "now"), (change.was, change.now), change.caret)
