"""The days over which a template's pace is measured, for findings and for `check` alike."""

from cachewhy.times import DAY

ALMOST = 0.02  # of a day may be missing, as a day's first and last calls are not at midnight
_MOST_DAYS = 7


def recent_days(first_at: float, last_at: float) -> int:
    """Whole days, so that nights count, and no more than a week. 0 with less than a day of traffic."""
    return min(_MOST_DAYS, int((last_at - first_at) / DAY + ALMOST))
