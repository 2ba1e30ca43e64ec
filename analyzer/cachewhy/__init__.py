"""cachewhy: why an LLM prompt cache misses, and what that costs."""

from typing import TYPE_CHECKING

from cachewhy.errors import CachewhyError

if TYPE_CHECKING:
    from cachewhy.api import accept, analyze, compare, explain, prune, report, sql, whatif

__version__ = "0.2.0"
DEFAULT_DB = "cachewhy.duckdb"
__all__ = ["CachewhyError", "accept", "analyze", "compare", "explain", "prune", "report", "sql", "whatif"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts without Polars and DuckDB.
    if name not in __all__:
        raise AttributeError(name)
    from cachewhy import api

    return getattr(api, name)
