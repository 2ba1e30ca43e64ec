"""Plans for a few request bodies, made without a database: the search's own, and others drawn at random."""

import random

from cachewhy.checks.candidates import candidate_of, served
from cachewhy.config import Config
from cachewhy.ingest.apis.requests import PromptReader
from cachewhy.ingest.bodies import Sent
from cachewhy.plans import plan as places
from cachewhy.plans.plan import Plan
from cachewhy.plans.saved import SavedPlan, SavedTemplate
from cachewhy.plans.search import best_plan
from cachewhy.plans.trials import Trials
from cachewhy.providers.rules import Rulebook


def plans_for(bodies, drawn, url=None):
    """Each plan with the object that applies it. The first two are the search's, and none if no body has a prompt."""
    reader, rulebook = PromptReader(), Rulebook(Config())
    candidates = list(filter(None, (candidate_of(Sent(body, "", url), reader, rulebook) for body in bodies)))
    if not candidates:
        return
    texts, setup = reader.splitter.payloads.get, candidates[0].call.setup
    trials = Trials(list(served(candidates, texts)), texts)
    searched = [best_plan(trials), best_plan(trials, markers_only=True)]
    for plan in searched + [_drawn(random.Random(seed), trials.stencil) for seed in drawn]:
        template = SavedTemplate("t_1", setup.provider, setup.model, setup.rules.style, plan, trials.stencil)
        yield plan, SavedPlan([template], Config())


def _drawn(chance, stencil):
    ranks = sorted(set(stencil.ranks.values()))
    possible = [places.FIXED, *ranks, places.INSTRUCTIONS, places.PREVIOUS_TURN, places.TURN]
    chosen = (places.OWN,) if chance.random() < 0.3 else tuple(place for place in possible if chance.random() < 0.6)
    moves_text = chance.random() < 0.7
    return Plan(
        sorts_tools=moves_text and chance.random() < 0.5,
        sorts_keys=moves_text and chance.random() < 0.3,
        moved=stencil.movable if moves_text else (),
        places=chosen,
        passing_blocks=chance.choice([0, 0, 1, 2]),
        is_explicit=chance.random() < 0.3,
        long_through=chance.choice([None, places.NOWHERE, places.EVERYWHERE, *(one for one in chosen if one >= 0)]),
    )
