"""Checks files of request bodies, and with a database prices each fault at its template's real traffic."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cachewhy.checks.faults import Checked, Checker, CheckResult
from cachewhy.config import Config
from cachewhy.ingest.bodies import bodies_in
from cachewhy.plans.editor import Editor, Workshop
from cachewhy.plans.frameworks import framework_named
from cachewhy.plans.pricing import Rates, outcomes, usd_of
from cachewhy.templates.bodies import match_prompt
from cachewhy.templates.discovery import Template
from cachewhy.words import usd


def check_requests(
    paths: Sequence[str | Path], db: str | Path | None, config: Config, framework: str | None = None
) -> CheckResult:
    """Without `db`, no database is opened, not even the default one."""
    checker = Checker(config, framework_named(framework))
    checked = checker.check(sent for path in paths for sent in bodies_in(path))
    if db:
        _price(checked, checker, db, config)
    return checker.result


def _price(checked: list[Checked], checker: Checker, db: str | Path, config: Config) -> None:
    from cachewhy.providers.prices import PriceList, band_for
    from cachewhy.store import traffic
    from cachewhy.store.database import reading

    with reading(db) as stored:
        templates = [Template(**row) for row in traffic.stored_templates(stored)]
        for one in checked:
            prompt, call = one.logged[-1].prompt, one.calls[-1].call
            assert prompt
            found = traffic.template_with(stored, prompt.wording) or getattr(
                match_prompt(prompt, checker.reader, templates), "template_id", None
            )
            about = f'"{one.name}"' if one.name else "a prompt"
            if not (pace := traffic.recent_pace(stored, found, call.setup.short_seconds) if found else None):
                checker.result.notes.append(f"The database has no day of traffic for {about}, so it is not priced.")
                continue
            bands = PriceList(config).bands(
                pace.provider if call.setup.model == pace.model else call.setup.provider,
                call.setup.model,
                pace.last_at,
                None,
                False,
            )
            if not (band := band_for(bands, call.prompt_tokens)):
                checker.result.notes.append(f"No price is known for {call.setup.model}.")
                continue
            # The stored calls show how many tokens this template's text really has.
            scale = pace.tokens_per_size * traffic.size_of(call.layout) / call.prompt_tokens
            rates = Rates(band.input_price, band.read_price, band.write_price, band.long_write_price)
            daily = scale * pace.warm_calls_per_day * _loss_per_call(one, checker, rates)
            for fault in one.faults:
                fault.template_id = found
                fault.usd_per_day = (
                    daily * fault.requests / sum(other.requests for other in one.faults) if daily else None
                )
                if fault.cause == "below_minimum":
                    fault.usd_per_day = pace.read_tokens_per_day * (rates.input - rates.read) / 1e6
            if not one.faults and prompt.variant != pace.variant:
                once = scale * (one.calls[0].call.write_tokens or call.prompt_tokens) * (rates.write - rates.read) / 1e6
                checker.result.notes.append(
                    f"{about} differs from the stored prompt. A lasting edit costs one write, about {usd(once)}."
                )


def _loss_per_call(one: Checked, checker: Checker, rates: Rates[float]) -> float:
    """What a call on a warm cache costs more as it is than with its faults cured."""
    editor = Editor(one.layout.plan, Workshop(one.layout.stencil, one.layout.profile, checker.texts))
    _, *warm = outcomes([replace(call, rates=rates) for call in one.calls], [{0: editor}])
    return sum(usd_of(logged, rates) - usd_of(cured, rates) for logged, cured in warm) / max(1, len(warm))
