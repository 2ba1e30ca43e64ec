"""One module per cause, with its explanation and its fix. docs/causes/ is generated from them."""

from cachewhy.analysis.findings import (
    below_minimum,
    breakpoint_misplaced,
    concurrent_write,
    lookback_exceeded,
    model_changed,
    no_breakpoint,
    no_fault,
    parameter_changed,
    prefix_changed,
    scope_changed,
    ttl_expired,
    write_not_reused,
)

FIXABLE = (
    prefix_changed.CAUSE,
    breakpoint_misplaced.CAUSE,
    no_breakpoint.CAUSE,
    below_minimum.CAUSE,
    ttl_expired.CAUSE,
    concurrent_write.CAUSE,
    lookback_exceeded.CAUSE,
    parameter_changed.CAUSE,
    model_changed.CAUSE,
    scope_changed.CAUSE,
    write_not_reused.CAUSE,
)
CAUSES = {
    cause.slug: cause
    for cause in (no_fault.HIT, no_fault.COLD_START, *FIXABLE, no_fault.PROVIDER_MISS, no_fault.UNKNOWN)
}
OPEN_CAUSES = [cause.slug for cause in FIXABLE if cause.rests_on_later_calls]
