"""The DuckDB file: its format, its views, and the only code that opens it."""
