"""How long the cache keeps what the selected calls write."""

from cachewhy.config import Config
from cachewhy.providers.rules import Rulebook
from cachewhy.store.connection import Connection
from cachewhy.store.lookups import usual_caching


def usual_lifetime_seconds(stored: Connection, config: Config) -> float:
    """The lifetime of the entries that most of the selected calls write."""
    provider, model, retention, is_long_lived = usual_caching(stored)
    rules = Rulebook(config)[provider, model]
    if is_long_lived and rules.long_lifetime_seconds:
        return rules.long_lifetime_seconds
    return rules.retention_seconds.get(retention or "", rules.lifetime_seconds)
