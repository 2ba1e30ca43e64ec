"""Prices the faults that a check found, in dollars a day at each template's stored traffic."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace

from cachewhy.checks.checker import Checked, Checker
from cachewhy.checks.refusals import CAUSE as REFUSED
from cachewhy.config import Config
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.pipeline.examples import logged_call
from cachewhy.plans.bodies import body_of, read_body
from cachewhy.plans.editor import Editor, Workshop
from cachewhy.plans.pricing import Rates, outcomes, usd_of
from cachewhy.prompts.layout import block_sizes
from cachewhy.prompts.sketch import with_halves_swapped
from cachewhy.providers.prices import PriceList, band_for
from cachewhy.providers.rules import Rulebook
from cachewhy.store import traffic
from cachewhy.store.connection import Connection
from cachewhy.store.database import reading
from cachewhy.store.lookups import calls_where, stored_texts
from cachewhy.store.traffic import Pace
from cachewhy.templates.bodies import match_prompt
from cachewhy.templates.discovery import Template
from cachewhy.words import usd

_PRICED_TOKENS = 1e6  # prices are for this many


def price_faults(checked: list[Checked], checker: Checker, db: str | Path, config: Config) -> None:
    """Fill in the faults of `checker.result`, and note what cannot be priced."""
    with reading(db) as stored:
        templates, prices = [Template(**row) for row in traffic.stored_templates(stored)], PriceList(config)
        templates += _labelled_templates(stored, Rulebook(config))
        for one in checked:
            prompt = one.candidates[-1].prompt
            template_id = traffic.template_with(stored, prompt.wording)
            if not template_id and (similar := match_prompt(prompt, checker.reader, templates)):
                template_id = similar.template_id
            if not template_id:
                checker.result.note(f"The database has no template like {one.title}, so it is not priced.")
            elif note := _price_template(one, template_id, stored, checker, prices):
                checker.result.note(note)
    checker.result.faults = [fault for one in checked for fault in one.faults]


def _labelled_templates(stored: Connection, rulebook: Rulebook) -> Iterator[Template]:
    """The labelled templates, each with the phrases of its latest call, so that an edited prompt still matches one."""
    calls = calls_where(stored, "call_no", traffic.latest_calls_of_labels(stored)).values()
    texts, reader = stored_texts(stored, (call["blocks"] for call in calls)), PromptReader()
    for call in calls:
        if read := read_body(body_of(logged_call(call, rulebook), texts), reader, rulebook, call["provider"]):
            sketch = reader.wordings.sketches[read.call.wording]
            yield Template(call["template_id"], None, "label", with_halves_swapped(sketch.phrases))


def _price_template(
    one: Checked, template_id: str, stored: Connection, checker: Checker, prices: PriceList
) -> str | None:
    """Price one template's faults. Returns a note where they cannot be priced, or where the prompt was only edited."""
    example = one.candidates[-1]
    setup = example.call.setup
    for fault in one.faults:
        fault.template_id = template_id
    if not (pace := traffic.recent_pace(stored, template_id, setup.short_seconds)):
        return f"The database has less than a day of traffic for {one.title}, so it is not priced."
    model = setup.model or pace.model
    bands = prices.bands(pace.provider if model == pace.model else setup.provider, model, pace.last_at, None, False)
    if not (band := band_for(bands, example.call.prompt_tokens)):
        return f"No price is known for {model}. Add one to cachewhy.toml."
    rates = Rates(band.input_price, band.read_price, band.write_price, band.long_write_price)
    scale = 1.0
    if not example.usage:  # its length is an estimate, and the stored calls show how many tokens such text really has
        scale = pace.tokens_per_size * sum(block_sizes(example.call.layout)) / example.call.prompt_tokens
    if one.faults:
        _share_out(scale * _daily_loss(one, checker, rates, pace), one, checker, rates, pace)
    elif not traffic.has_sent(stored, template_id, example.prompt.variant, example.prompt.cached_prefix):
        tokens = scale * (one.calls[0].call.write_tokens or example.call.prompt_tokens)
        once = usd(tokens * (rates.write - rates.read) / _PRICED_TOKENS)
        return f"{one.title} differs from the stored prompt. A lasting edit costs one write, about {once}."
    return None


def _daily_loss(one: Checked, checker: Checker, rates: Rates[float], pace: Pace) -> float:
    """What a day's calls cost more as they are than with the faults cured. The first call stands for the cold ones."""
    editor = Editor(one.layout.plan, Workshop(one.layout.stencil, one.layout.profile, checker.texts))
    served = outcomes([replace(call, rates=rates) for call in one.calls], [{0: editor}])
    cold, *warm = (usd_of(as_it_is, rates) - usd_of(cured, rates) for as_it_is, cured in served)
    return pace.cold_calls_per_day * cold + pace.warm_calls_per_day * fmean(warm or [0])


def _share_out(daily_usd: float, one: Checked, checker: Checker, rates: Rates[float], pace: Pace) -> None:
    """Divide the daily loss among the faults, by how many requests show each. A refused request has no price."""
    losses = [fault for fault in one.faults if fault.cause not in (REFUSED, "below_minimum")]
    for fault in one.faults:
        if fault.cause == "below_minimum" and pace.read_tokens_per_day:
            fault.usd_per_day = pace.read_tokens_per_day * (rates.input - rates.read) / _PRICED_TOKENS
    for fault in losses:
        if daily_usd > 0:
            fault.usd_per_day = daily_usd * fault.requests / sum(other.requests for other in losses)
        elif daily_usd < 0 and fault.cause == "no_breakpoint":
            one.faults.remove(fault)
            checker.result.note(f"{one.title} has no breakpoint, and its calls come too rarely for one to pay.")
