"""One module per cause, with its detector, its words and its cures. docs/causes/ is generated from them."""

from cachewhy.causes import (
    below_minimum,
    breakpoint_misplaced,
    concurrent_write,
    lookback_exceeded,
    model_changed,
    no_breakpoint,
    no_fault,
    parameter_changed,
    prefix_changed,
    provider_miss,
    scope_changed,
    ttl_expired,
    unknown,
    write_not_reused,
)

# Where two causes claim as many tokens, the earlier one wins.
_IN_ORDER = (
    no_fault.HIT,
    no_fault.COLD_START,
    model_changed.CAUSE,
    scope_changed.CAUSE,
    parameter_changed.CAUSE,
    ttl_expired.CAUSE,
    concurrent_write.CAUSE,
    lookback_exceeded.CAUSE,
    below_minimum.CAUSE,
    prefix_changed.CAUSE,
    breakpoint_misplaced.CAUSE,
    no_breakpoint.CAUSE,
    write_not_reused.CAUSE,
    unknown.CAUSE,
    provider_miss.CAUSE,
)
CAUSES = {cause.slug: cause for cause in _IN_ORDER}
DETECTABLE = [(cause.slug, cause.detect) for cause in _IN_ORDER if cause.detect]
DIAGNOSED = {diagnostic: cause.slug for cause in _IN_ORDER for diagnostic in cause.diagnostics}
HABITS = {habit.name: habit for cause in _IN_ORDER for habit in cause.habits}
CAUSE_OF_HABIT = {habit.name: cause.slug for cause in _IN_ORDER for habit in cause.habits}
