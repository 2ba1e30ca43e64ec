"""Reads what a run needs from earlier runs. A first run has no database to ask."""

from typing import NamedTuple

import polars as pl

from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.pipeline.stored_calls import spool_text
from cachewhy.prompts.spool import TextSpool, blocks_in
from cachewhy.providers.rules import Rulebook
from cachewhy.store import history
from cachewhy.store.connection import Connection
from cachewhy.store.history import Window
from cachewhy.store.traffic import stored_templates
from cachewhy.templates.assignment import Known, Template
from cachewhy.times import HOUR

_LIFETIMES_REPLAYED = 2
_RECENT_SECONDS = 48 * HOUR  # in which a lifetime must have been used to count


class Context(NamedTuple):
    calls: pl.DataFrame  # the stored calls to replay beside the new ones
    lifetime: float = HOUR  # the longest in use


def known_templates(stored: Connection | None, calls: pl.DataFrame) -> Known:
    if not stored:
        return Known()
    templates = [Template(**row) for row in stored_templates(stored)]
    wordings = calls.select("wording").drop_nulls().unique()
    if wordings.is_empty():
        return Known(templates)
    return Known(templates, history.templates_by_wording(stored, wordings), history.template_usage(stored))


def replay_start(stored: Connection, judge_from: float, config: Config) -> float:
    """A replay from here on has the cache in the right state by `judge_from`."""
    return judge_from - _LIFETIMES_REPLAYED * _longest_lifetime(stored, judge_from, config)


def context_of(
    stored: Connection | None, window: Window, new: pl.DataFrame, judges_all: bool, spool: TextSpool, config: Config
) -> Context:
    """The text of the stored calls is added to the spool."""
    if not stored:
        return Context(new.clear())
    lifetime = _longest_lifetime(stored, window.start, config)
    blocks = blocks_in(pl.concat([new["blocks"], history.prompts_in(stored, window)]))
    replay_from = window.start - _LIFETIMES_REPLAYED * lifetime
    found = history.context_calls(stored, window, replay_from, judges_all, new, blocks)
    spool_text(stored, spool, found["blocks"])
    return Context(with_categories(found), lifetime)


def _longest_lifetime(stored: Connection, before: float, config: Config) -> float:
    rulebook = Rulebook(config)
    writers = history.recent_writers(stored, before - _RECENT_SECONDS)
    rules = [(rulebook[provider, model], is_long) for provider, model, is_long in writers]
    return max([HOUR, *((is_long and one.long_lifetime_seconds) or one.lifetime_seconds for one, is_long in rules)])
