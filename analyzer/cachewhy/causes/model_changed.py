from functools import partial

from cachewhy.cache.model import Obstacle
from cachewhy.causes.cause import Cause, Evidence, Habit, one_setup, recurs
from cachewhy.causes.situation import Loss, Situation


def detect(situation: Situation) -> Loss | None:
    repeat, request = situation.blocked_by(Obstacle.OTHER_SETUP), situation.request
    if not repeat or (was := repeat.reference.setup).model == request.setup.model:
        return None
    # One prompt sent to several models, or a fallback to another provider, is meant.
    is_meant = request.blocks == repeat.reference.blocks or was.provider != request.setup.provider
    return repeat.loss(f"model: {was.model} to {request.setup.model}", is_meant, repeat.end <= request.head_blocks)


def describe(evidence: Evidence) -> str:
    return (
        f"Text that one model has cached is sent to another ({evidence.model}), which pays for about {evidence.lost} "
        "again."
    )


def advise(_: Evidence) -> str:
    return (
        "Choose the model at the start of a conversation and stay on it. The saving leaves the models' prices as "
        "they are."
    )


CAUSE = Cause(
    "model_changed",
    "The model changes",
    explanation="The request sent text that was cached for another model. Each model has a cache of its own.",
    not_to_confuse="A lasting switch to a new model misses once and is no finding. A cheaper model can be worth the "
    "miss.",
    remedy="Route by conversation, not by request, or hand the side task to a subagent with a short prompt.",
    detect=detect,
    describe=describe,
    habits=(Habit("one-model", advise, one_setup("model_changed", "model"), partial(recurs, "model_changed")),),
    what_ifs=("one-model",),
    diagnostics=("model_changed",),
)
