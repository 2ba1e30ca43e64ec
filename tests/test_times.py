"""A written time is read rightly or refused, never shifted."""

from datetime import UTC, datetime

import pytest

from cachewhy.times import seconds

MEANT = datetime(2026, 12, 13, 15, tzinfo=UTC).timestamp()
RIGHT = """Sun Dec 13 2026 07:00:00 GMT-0800 (Pacific Standard Time)
Dec 13, 2026, 3:00:00 PM
December 13, 2026 at 3:00\u202fPM
13 Dec 2026 04:00 PM +0100
Sun Dec 13 16:00:00 CET 2026
Sun, 13 Dec 2026 15:00:00 GMT
[13/Dec/2026:10:00:00 -0500]
13-Dec-26 15:00
12/13/2026, 3:00:00 PM
12/13/2026 7:00:00 AM PST
13.12.2026 16:00 UTC+1
2026/12/13 20:30:00 GMT+05:30
2026-12-13 3:00:00 PM
2026-12-13 15:00:00 UTC
2026-12-13 16:00:00 +0100 CET
2026-12-13 16:00:00.000 +01:00
2026-12-13T16:00:00+01:00[Europe/Paris]
Dec 13, 2026 @ 15:00:00.000
2026-12-13 07:00:00 (PST)
Dec 13 2026 07:00 (GMT-08:00)
20261213150000
2026-12-13T15:00:00z""".split("\n")
REFUSED = [
    "1/2/2026 3:00 PM EST",
    "Dec 13 2026 09:00 CST",
    "13 Dec 2026 15:00 XYZ",
    "Dec 13 15:00",
    "3:00 PM",
    "1 2 2026",
    "26-12-13 15:00",
    "2026-12-13 16:00 CET+1",
]


@pytest.mark.parametrize("text", RIGHT)
def test_written_times(text):
    assert seconds(text) == MEANT


@pytest.mark.parametrize("text", [*REFUSED, "Dec 2026", "Monday", "2026-12-13 15:00 Europe/Paris"])
def test_a_time_that_would_be_a_guess_is_refused(text):
    with pytest.raises(ValueError, match="2026-12-01"):
        seconds(text)


def test_a_date_that_was_saved_as_a_number():
    assert seconds(20261213150000) == seconds(20261213) + 15 * 3600 == MEANT
