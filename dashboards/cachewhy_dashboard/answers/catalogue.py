"""What a database holds, whatever the filters."""

from dataclasses import dataclass

from cachewhy.facade import DIMENSIONS, Connection, extents, has_calls, has_exports
from cachewhy_dashboard.answers.sql import columns_of, query

MOST_CHOICES = 1000  # of a drop-down list, whose options the browser goes through on every page


@dataclass
class Catalogue:
    first_at: float | None
    last_at: float | None
    is_empty: bool
    templates: dict[str, str]  # names by id
    choices: dict[str, list[str]]  # by the field of `Selection`

    def template_name(self, template_id: str) -> str:
        return self.templates.get(template_id, template_id)


def catalogue(stored: Connection) -> Catalogue:
    spans = extents(stored)
    first_at = min((span.first_at for span in spans), default=None)
    last_at = max((span.last_at for span in spans), default=None)
    names = dict(stored.rows("select template_id, name from templates order by requests desc, template_id"))
    choices = {"template_id": sorted(list(names)[:MOST_CHOICES], key=names.__getitem__)}
    fields = ", ".join(sorted(columns_of(stored, "requests") & DIMENSIONS.keys() - {"template_id"}))
    for field, choice in stored.rows(query("filter_choices").format(fields=fields), most=MOST_CHOICES):
        choices.setdefault(field, []).append(choice)
    return Catalogue(first_at, last_at, not (has_calls(stored) or has_exports(stored)), names, choices)
