"""The price of one change."""

from cachewhy.facade import Database, Row, Selection
from cachewhy.facade.pages import load_config


def prediction(database: Database, change: str, within: Selection) -> list[Row]:
    """One row per template."""
    return database.what_if([change], None, within, load_config()).to_dicts()


def prediction_in_sum(rows: list[Row], templates: list[Row]) -> Row:
    """One change over several templates. Those for which it cannot be judged stay as they were logged."""
    tokens = {template["template_id"]: template["prompt_tokens"] or 0 for template in templates}

    def added(column: str) -> float | None:
        known = [row[column] for row in rows if row[column] is not None]
        return sum(known) if known else None

    def ratio(column: str) -> float | None:
        known = [(row, tokens[row["template_id"]]) for row in rows if row["hit_ratio"] is not None]
        read = sum(weight * (row["hit_ratio"] if row[column] is None else row[column]) for row, weight in known)
        return read / whole if (whole := sum(weight for _, weight in known)) else None

    cost, saving = added("cost_usd"), added("saving_usd")
    return {
        "requests": added("requests"),
        "cost_usd": cost,
        "saving_usd": None if cost is None else saving,
        "cost_after_usd": None if cost is None or saving is None else cost - saving,
        "hit_ratio": ratio("hit_ratio"),
        "hit_ratio_after": ratio("hit_ratio_after"),
    }
