"""cachewhy: why an LLM prompt cache misses, and what that costs."""

from importlib import import_module
from typing import TYPE_CHECKING

from cachewhy.errors import CachewhyError

if TYPE_CHECKING:
    from cachewhy.api import accept, analyze, check, compare, explain, plan, prune, report, sql, whatif
    from cachewhy.checks.assertion import assert_cacheable
    from cachewhy.plans.saved import apply, load_plan

__version__ = "0.3.0"
DEFAULT_DB = "cachewhy.duckdb"
__all__ = [
    "CachewhyError",
    "accept",
    "analyze",
    "apply",
    "assert_cacheable",
    "check",
    "compare",
    "explain",
    "load_plan",
    "plan",
    "prune",
    "report",
    "sql",
    "whatif",
]
# These run inside applications and their tests, and load neither Polars nor DuckDB.
_LIGHT = {"apply": "plans.saved", "load_plan": "plans.saved", "assert_cacheable": "checks.assertion"}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'cachewhy' has no attribute {name!r}")
    return getattr(import_module(f"cachewhy.{_LIGHT.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
