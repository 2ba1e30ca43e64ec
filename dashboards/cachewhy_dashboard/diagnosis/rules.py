"""The provider's cache rules for stored calls."""

from cachewhy.config import load_config
from cachewhy.providers.rules import Rulebook, Rules
from cachewhy.store import Row
from cachewhy.store.connection import Connection


def rules_for(call: Row) -> Rules:
    return Rulebook(load_config())[call["provider"], call["model"]]


def usual_lifetime_seconds(stored: Connection) -> float:
    """How long the cache keeps what most of the selected calls write."""
    usual = stored.records(
        """select mode(provider) as provider, mode(model) as model, mode(retention) as retention,
        coalesce(2 * sum(long_write_tokens) > sum(write_tokens), false) as is_long_lived from selected_calls"""
    )[0]
    rules = rules_for(usual)
    if usual["is_long_lived"] and rules.long_lifetime_seconds:
        return rules.long_lifetime_seconds
    return rules.retention_seconds.get(usual["retention"], rules.lifetime_seconds)
