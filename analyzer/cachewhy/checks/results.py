"""What a check found."""

from dataclasses import dataclass, field

from cachewhy.words import counted


@dataclass
class Fault:
    """A row of `cachewhy check --format json`."""

    cause: str
    path: str | None
    summary: str
    fix: str
    origin: str  # of a request that shows it
    template: str | None = None
    requests: int = 1
    change: str | None = None
    char_offset: int | None = None
    was: str | None = None
    now: str | None = None
    caret: int | None = None
    fix_before: str | None = None
    fix_after: str | None = None
    template_id: str | None = None  # these two only with a database
    usd_per_day: float | None = None


@dataclass
class CheckResult:
    requests: int = 0
    unjudged: int = 0  # of those: alone in their template, or without a whole prompt
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, words: str) -> None:
        if words not in self.notes:
            self.notes.append(words)


def headline(result: CheckResult) -> str:
    if result.faults:
        return f"{counted(len(result.faults), 'cache fault')} in {counted(result.requests, 'request')}."
    if result.unjudged == result.requests:
        return "Too few requests to judge."
    rest = f" {result.unjudged:,} more could not be judged." if result.unjudged else ""
    return f"No cache fault in {counted(result.requests - result.unjudged, 'request')}.{rest}"
