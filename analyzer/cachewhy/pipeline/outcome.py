"""What a run tells its caller."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Progress = Callable[[str, int, int], None]  # the stage, and the bytes done and in all


class Check(NamedTuple):
    """How one budget, or one feed of logs, stands after a run."""

    subject: str
    is_broken: bool
    message: str
    is_budget: bool = True
    is_checked: bool = True  # a budget that the logs cannot answer counts as broken


@dataclass
class Outcome:
    files_read: int = 0
    files_skipped: int = 0
    new_requests: int = 0
    usage_rows: int = 0
    duplicates: int = 0
    rejects: int = 0
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # named files with nothing usable; the rest was stored
    broken_budgets: list[Check] = field(default_factory=list)
