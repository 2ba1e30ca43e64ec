"""The unit prices of stored calls, which change without the rest of a call."""

from typing import TYPE_CHECKING

from cachewhy.store.connection import Connection

if TYPE_CHECKING:
    import polars as pl


def last_call_no(stored: Connection) -> int:
    return int(stored.value("select next_call_no - 1 from internal.state"))


def priced_by(stored: Connection, call_nos: range) -> "pl.DataFrame":
    """What the price of each of these calls depends on."""
    return stored.frame(
        """select call_no, provider, model, started_at, tier, flags, prompt_tokens, other_passes
        from selected_calls where call_no >= $first and call_no < $stop""",
        first=call_nos.start,
        stop=call_nos.stop,
    )


def set_prices(store: Connection, prices: "pl.DataFrame") -> None:
    names = prices.columns[1:]
    store.rows(
        f"""update internal.calls set {", ".join(f"{name} = fresh.{name}" for name in names)} from fresh
        where calls.call_no = fresh.call_no
        and ({" or ".join(f"calls.{name} is distinct from fresh.{name}" for name in names)})""",
        fresh=prices,
    )


def show_prices(stored: Connection, prices: "pl.DataFrame") -> None:
    """For this connection alone, the views show the selected calls at these prices."""
    shown = ", ".join(f"shown.{name} as {name}" for name in prices.columns[1:])
    stored.rows("create temp table shown as from fresh", fresh=prices)
    stored.rows(
        f"""create or replace temp view selected_calls as
        select calls.* replace ({shown}) from cachewhy.internal.calls join shown using (call_no)"""
    )
