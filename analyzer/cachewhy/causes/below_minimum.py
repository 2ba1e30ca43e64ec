from functools import partial

from msgspec.structs import replace

from cachewhy.cache.edits import Blocks, spliced
from cachewhy.cache.request import Request
from cachewhy.causes.cause import Cause, Edit, Evidence, Habit, Profile, recurs
from cachewhy.causes.situation import Loss, Situation
from cachewhy.causes.verdict import Verdict
from cachewhy.prompts.layout import SYSTEM_ITEM, has_markers

WORTH_LENGTHENING = 0.3  # of the minimum
_PADDING_ID = 1


def detect(situation: Situation) -> Loss | None:
    request, compared = situation.request, situation.comparison
    if request.call.read_tokens or request.call.write_tokens or request.setup.rules.style == "automatic":
        return None
    if not request.marks or request.tokens_at(request.last_mark) >= request.minimum_tokens:
        return None
    if not has_markers(request.call.layout):
        return None  # only the provider's own breakpoint: nothing was asked for
    end = max((end for end in request.marks if compared and end <= compared.block), default=0)
    repeated = request.tokens_at(end)
    return Loss(repeated, repeated, compared.reference if compared else None, end)


def describe(evidence: Evidence) -> str:
    return (
        f"The marked prefix has about {evidence.lost}, and {evidence.model} caches nothing shorter than "
        f"{evidence.rules.minimum_tokens:,}. The provider ignores the marker without an error."
    )


def advise(evidence: Evidence) -> str:
    return (
        f"Bring the fixed prefix to {evidence.rules.minimum_tokens:,} tokens, with examples or reference text that "
        "helps. The saving is net of the added tokens."
    )


def padded(profile: Profile) -> Edit:
    def edit(request: Request, _: Verdict) -> Request:
        if not profile.padding_tokens or request.call.read_tokens or request.call.write_tokens:
            return request
        size = (profile.padding_tokens + 2) * request.sizes_to[-1] // request.prompt_tokens
        longer = spliced(request, 0, 0, Blocks([_PADDING_ID], [size], bytes([SYSTEM_ITEM])), is_head=True)
        return replace(
            longer, minimum_tokens=min(request.minimum_tokens, longer.tokens_at(min(longer.marks, default=0)))
        )

    return edit


CAUSE = Cause(
    "below_minimum",
    "The prefix is too short to cache",
    explanation="The request asked to cache a prefix shorter than the model's minimum, which is 512 to 4,096 tokens. "
    "The provider raises no error and caches nothing. It often begins with a change of model.",
    not_to_confuse="No write is billed, so this is a missed saving and not waste. A prefix far below the minimum makes "
    "no finding.",
    remedy="Move the breakpoint later, add fixed content that helps the task, or accept it.",
    detect=detect,
    describe=describe,
    habits=(Habit("reach-minimum", advise, padded, partial(recurs, "below_minimum")),),
    what_ifs=("reach-minimum",),
)
