"""The cost files that sit beside providers' usage exports. They hold no tokens, so they are only recognised."""

from analyzer.config import Config
from analyzer.ingest.formats.base import Format
from analyzer.ingest.rows import Row


class CostExport(Format):
    name = "cost-export"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        return row.has("usage_date_utc", "cost_usd") or row.has("start_time", "amount_value")

    def read(self, record: bytes) -> None:
        self.batch.tally.notes.add("A cost export was left out: it holds no token counts. The usage export has them.")
