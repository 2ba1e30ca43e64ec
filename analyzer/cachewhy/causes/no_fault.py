"""The causes that are never findings."""

from cachewhy.causes.cause import Cause

HIT = Cause(
    "hit",
    "Hit",
    explanation="The request read what there was to read.",
    not_to_confuse="New text after the cached part is no miss, nor is a loss of under 128 tokens. A cache that was "
    "warmed before the log began is a hit.",
    remedy="Nothing to fix.",
)
COLD_START = Cause(
    "cold_start",
    "Cold start",
    explanation="The request read nothing, and no earlier request had anything that it could have read.",
    not_to_confuse="A prompt that is too short to cache, and did not ask to be, is a cold start every time.",
    remedy="Nothing to fix.",
)
