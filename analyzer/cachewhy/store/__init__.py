"""The DuckDB file: its format, its views, and the only code that opens it."""

from typing import Any

Row = dict[str, Any]  # a row of a query, by column
