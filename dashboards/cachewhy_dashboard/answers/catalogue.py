"""What a database holds, whatever the filters."""

from dataclasses import dataclass

from cachewhy.facade import DIMENSIONS, Connection
from cachewhy_dashboard.answers.sql import columns_of, query

MOST_CHOICES = 1000


@dataclass
class Catalogue:
    first_at: float | None
    last_at: float | None
    is_empty: bool
    templates: dict[str, str]  # names by id
    choices: dict[str, list[str]]  # by the field of `Selection`


def catalogue(stored: Connection) -> Catalogue:
    first_at, last_at, rows = stored.rows(
        """select epoch(min(started_at)), epoch(max(ended_at)), count(*) from (
            select started_at, started_at as ended_at from requests where not has_stray_time
            union all select started_at, ended_at from usage_buckets
        )"""
    )[0]
    names = dict(stored.rows("select template_id, name from templates order by name, template_id"))
    choices = {"template_id": list(names)}
    fields = ", ".join(sorted(columns_of(stored, "requests") & DIMENSIONS.keys() - {"template_id"}))
    for field, choice in stored.rows(query("filter_choices").format(fields=fields), most=MOST_CHOICES):
        choices.setdefault(field, []).append(choice)
    return Catalogue(first_at, last_at, not rows, names, choices)
