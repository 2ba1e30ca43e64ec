"""The cost files that sit beside providers' usage exports. They hold no tokens, so they are only recognised."""

from cachewhy.config import Config
from cachewhy.ingest.formats.base import Format
from cachewhy.ingest.json_values import as_dict, dig
from cachewhy.ingest.rows import Row


def is_cost(row: Row) -> bool:
    first_result = Row(as_dict(dig(row.get("results"), 0)))
    return row.has("amount_value") or row.has("amount", "currency") or first_result.has("amount")


class CostExport(Format):
    name = "cost-export"

    @staticmethod
    def claims(row: Row, config: Config) -> bool:
        if row.has("usage_date_utc", "token_type", "cost_usd"):
            return True
        return (row.has("start_time", "end_time") or row.has("starting_at", "ending_at")) and is_cost(row)

    def read(self, record: bytes) -> None:
        self.batch.tally.notes.add("A cost export was left out: it holds no token counts. The usage export has them.")
