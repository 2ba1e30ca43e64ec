"""Reads the request bodies under check, and sends them to the model of the cache."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachewhy.cache.calibration import request_of
from cachewhy.cache.model import Cache
from cachewhy.cache.request import LoggedCall
from cachewhy.calls import MULTI_PASS, TOP_LEVEL_MARKER, Call, Prompt
from cachewhy.causes.diagnosis import Diagnosis
from cachewhy.causes.verdict import Verdict
from cachewhy.checks.lengths import MOST_TOKENS_SHARE
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.ingest.bodies import Sent
from cachewhy.plans.bodies import plain_copy, read_body
from cachewhy.plans.items import Json
from cachewhy.plans.pricing import USUAL_RATES, PricedCall
from cachewhy.prompts.layout import UNMARKED, WIDTH, block_ids, markers, with_marker
from cachewhy.prompts.pages import Texts
from cachewhy.providers.names import endpoint
from cachewhy.providers.rules import Rulebook


class Candidate(NamedTuple):
    """One request under check."""

    body: Json
    origin: str
    call: LoggedCall  # its length is the log's count, or else an estimate
    prompt: Prompt
    usage: Call | None  # what the provider reported, where the body comes from a log


def candidate_of(sent: Sent, reader: PromptReader, rulebook: Rulebook) -> Candidate | None:
    """Read one request body. Returns None if it does not hold a whole prompt."""
    where, answering_model = endpoint(sent.url), sent.usage.model if sent.usage else None
    read = read_body(sent.body, reader, rulebook, where.provider, where.model or answering_model)
    if not read or not read.ingested.prompt:
        return None
    call = read.call
    usage = sent.usage if sent.usage and sent.usage.prompt_tokens and not sent.usage.flags & MULTI_PASS else None
    if usage:
        call = replace(call, prompt_tokens=usage.prompt_tokens)
    if call.flags & TOP_LEVEL_MARKER:
        call = replace(call, layout=_marked_before_uploads(call, reader.splitter.payloads))
    if markers(call.layout):  # they can choose the style of cache, and show it where the model is not known
        call = replace(call, setup=request_of(call).setup)
    # An application goes on appending to the list of messages that it sent.
    return Candidate(plain_copy(sent.body), sent.origin, call, read.ingested.prompt, usage)


def _marked_before_uploads(call: LoggedCall, payloads: dict[int, bytes]) -> bytes:
    """The layout with its top-level marker moved in front of any final container uploads, which cannot be cached."""
    ids = block_ids(call.blocks)
    end = len(ids)
    while end > 1 and b'"type":"container_upload"' in payloads[ids[end - 1]]:
        end -= 1
    marked = with_marker(call.layout[: WIDTH * end], markers(call.layout)[len(ids)])
    return marked + with_marker(call.layout[WIDTH * end :], UNMARKED)


def served(candidates: Sequence[Candidate], texts: Texts) -> Iterator[PricedCall]:
    """The requests, each with the counts and verdict that it gets when it is sent right after the one before.

    A prefix that may reach the minimum counts as cacheable here. `lengths` judges whether it does.
    """
    cache, diagnosis, setups = Cache(), Diagnosis(texts), {}
    for number, candidate in enumerate(candidates):
        setup, rules = candidate.call.setup, candidate.call.setup.rules
        key = (setup.keys, setup.retention, rules.style, *setup.settings.items())
        if key not in setups:  # equal setups must be one object
            lenient = replace(rules, minimum_tokens=int(rules.minimum_tokens / MOST_TOKENS_SHARE))
            setups[key] = setup.changed(rules=lenient)
        call = replace(candidate.call, setup=setups[key], request_id=str(number))
        outcome = cache.serve(request_of(call))
        writes = None if rules.style == "automatic" else outcome.write_tokens
        call = replace(
            call, read_tokens=outcome.read_tokens, write_tokens=writes, long_write_tokens=outcome.long_write_tokens
        )
        verdict = diagnosis.judge(call)
        if rules.style == "automatic":
            call = _read_up_to_the_change(call, verdict)
        yield PricedCall(call, verdict, USUAL_RATES, 0)


def _read_up_to_the_change(call: LoggedCall, verdict: Verdict) -> LoggedCall:
    """Add the tokens that an automatic cache reads inside the changed block. Our model reads only whole blocks."""
    rules, intact = call.setup.rules, verdict.token_index or 0
    read = intact - intact % rules.step_tokens
    if read <= call.read_tokens or intact < rules.minimum_tokens:
        return call
    verdict.lost_tokens = max(0, (verdict.lost_tokens or 0) - (read - call.read_tokens))
    return replace(call, read_tokens=read)
