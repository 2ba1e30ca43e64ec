"""A plan as a file, and applying it to request bodies. It needs no database, and holds hashes but no prompt text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from threading import Lock

import msgspec

from cachewhy.cache.request import LoggedCall
from cachewhy.config import Config, load_config
from cachewhy.errors import InputError
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.plans.bodies import read_body
from cachewhy.plans.items import Json
from cachewhy.plans.plan import Plan
from cachewhy.plans.rewriter import rewritten
from cachewhy.plans.stencil import Stencil, block_key, hashed, opening_end, sentences, text_of
from cachewhy.prompts.layout import KIND_MASK, TEXT, block_ids, block_traits
from cachewhy.providers.rules import Rulebook

FORMAT = 1
RECOGNISED_SHARE = 0.8  # of a template's fixed sentences must be in a request
_REMEMBERED_BLOCKS = 2000
_HOW_TO_SAVE = "Write one with `cachewhy plan --save FILE`."


class SavedTemplate(msgspec.Struct, frozen=True, omit_defaults=True):
    template_id: str
    provider: str | None
    model: str | None
    style: str
    plan: Plan
    stencil: Stencil
    cache_key: str | None = None  # for requests that send none

    @property
    def signature(self) -> frozenset[int]:
        return self.stencil.fixed or self.stencil.fixed_blocks


class _File(msgspec.Struct):
    cachewhy_plan: int
    templates: list[SavedTemplate]
    other_wordings: list[int] = []


class _Version(msgspec.Struct):
    cachewhy_plan: int


class SavedPlan:
    """Rewrites the request bodies of the templates that it knows. Threads can share one."""

    def __init__(self, templates: list[SavedTemplate], config: Config, other_wordings: Iterable[int] = ()) -> None:
        """`other_wordings` are the short keys of prompts that need no change, however like a planned one they are."""
        self.templates, self._rulebook = templates, Rulebook(config)
        self._other_wordings, self._lock = frozenset(other_wordings), Lock()
        self._holders: dict[int, list[int]] = defaultdict(list)
        for number, template in enumerate(templates):
            for key in template.signature:
                self._holders[key].append(number)
        self._message_count = max((template.stencil.message_count for template in templates), default=0)
        self._reader, self._keys = PromptReader(makes_sketches=False), dict[int, list[int]]()

    def as_json(self) -> str:
        return msgspec.json.encode(_File(FORMAT, self.templates, sorted(self._other_wordings))).decode() + "\n"

    def apply(self, body: Json) -> Json:
        """The body as the plan would send it. One that the plan does not recognise is returned as it is."""
        with self._lock:
            return self._applied(body)

    def _applied(self, body: Json) -> Json:
        if len(self._reader.splitter.payloads) > _REMEMBERED_BLOCKS:
            self._reader, self._keys = PromptReader(makes_sketches=False), {}
        read = read_body(body, self._reader, self._rulebook)
        if not read or block_key(read.call.wording) in self._other_wordings:
            return body
        if not (template := self._template_of(read.call)):
            return body
        # A body does not show its provider, and on Bedrock or Vertex not its model.
        call, ingested = read_body(body, self._reader, self._rulebook, template.provider, template.model) or read
        rules = call.setup.rules
        if rules.for_request(template.style == "markers").style != template.style:
            return body
        body = rewritten(body, call, self._reader.splitter.payloads.get, template.plan, template.stencil)
        needs_key = template.cache_key and not ingested.cache_key and rules.routing_key == "prompt_cache_key"
        return body | {"prompt_cache_key": template.cache_key} if needs_key else body

    def _template_of(self, call: LoggedCall) -> SavedTemplate | None:
        """Of those whose fixed text the request holds, the one with the most. Among equals, the one for its model."""
        ids, traits = block_ids(call.blocks), block_traits(call.layout)
        keys = set[int]()
        for block in range(opening_end(traits, call.head_blocks, self._message_count)):
            keys.update(self._keys_of(ids[block], traits[block] & KIND_MASK == TEXT))
        counts = Counter(number for key in keys for number in self._holders.get(key, ()))
        known = [
            (count, self.templates[number].model == call.setup.model, -number)
            for number, count in counts.items()
            if count >= RECOGNISED_SHARE * len(self.templates[number].signature)
        ]
        return self.templates[-max(known)[2]] if known else None

    def _keys_of(self, block_id: int, is_text: bool) -> list[int]:
        if block_id not in self._keys:
            text = text_of(self._reader.splitter.payloads[block_id]) if is_text else b""
            own = (block_key(block_id), *(hashed(sentence.strip()) for sentence in sentences(text)))
            self._keys[block_id] = [key for key in own if key in self._holders]
        return self._keys[block_id]


def load_plan(path: str | Path, *, config: str | Path | None = None) -> SavedPlan:
    """A plan that `cachewhy plan --save` wrote. Call its `apply` on each request body before sending it."""
    try:
        text = Path(path).read_text("utf-8-sig")
        if msgspec.json.decode(text, type=_Version).cachewhy_plan > FORMAT:
            raise InputError(f"{path} was written by a newer cachewhy. Upgrade cachewhy to use it.")
        saved = msgspec.json.decode(text, type=_File)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {_HOW_TO_SAVE}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a plan: {error}. {_HOW_TO_SAVE}") from None
    return SavedPlan(saved.templates, load_config(config), saved.other_wordings)


def apply(plan: str | Path, requests: Iterable[Json], *, config: str | Path | None = None) -> list[Json]:
    """The request bodies as a saved plan would send them."""
    if isinstance(requests, dict):
        raise InputError("`apply` takes a list of request bodies. For one body, call `load_plan(path).apply(body)`.")
    return list(map(load_plan(plan, config=config).apply, requests))
