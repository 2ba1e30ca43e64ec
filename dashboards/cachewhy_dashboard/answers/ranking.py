"""The templates and findings in order of rank, and how much of their cost could still be avoided."""

from dataclasses import dataclass

from cachewhy.facade import Connection, Row, avoidable_usd, ranked_findings, ranked_templates, resolved_usd


@dataclass(eq=False)  # hashable, so that answers built on it can be remembered
class Ranking:
    templates: list[Row]  # these two are rows of their views
    findings: list[Row]

    @property
    def open_usd(self) -> float | None:
        """What fixing the open findings would save. It is 0 only where that was shown for every template."""
        return avoidable_usd(self.templates)

    @property
    def resolved_usd(self) -> float:
        return resolved_usd(self.templates)

    @property
    def open_findings_with_bodies(self) -> list[Row]:
        return [row for row in self.findings if row["status"] != "resolved" and not row["is_inferred"]]

    @property
    def unjudged(self) -> int:
        return sum(template["unjudged_requests"] for template in self.templates)

    @property
    def unpriced(self) -> int:
        return sum(template["unpriced_requests"] for template in self.templates)

    @property
    def is_all_clear(self) -> bool:
        return self.open_usd == 0 and not (self.unjudged or self.unpriced)


def ranking(stored: Connection) -> Ranking:
    return Ranking(ranked_templates(stored), ranked_findings(stored))


def newest_request(stored: Connection) -> str | None:
    """The newest miss, else the newest call. One with a body comes first."""
    found: str | None = stored.value(
        """select request_id from requests
        order by not has_body, coalesce(lost_tokens, 0) = 0, started_at desc nulls last, call_no desc limit 1"""
    )
    return found
