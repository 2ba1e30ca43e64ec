"""Days of one application's traffic, and ways to look at what they leave in a database."""

import subprocess
import sys
from contextlib import contextmanager
from functools import cache

from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, claude, clock, said, write_log

DAY = 86_400
OPENING = "You triage support tickets for the shop"


@cache
def day(number, is_broken=False, calls=40, opening=OPENING):
    """Calls a minute apart. While broken, the system prompt holds the time."""
    rules, writer = Writer(opening).prose(3000), Writer(number)
    traffic = []
    for at in (START + (number - 1) * DAY + 60 * call for call in range(calls)):
        line = f"Current time: {clock(at)}\n" if is_broken else ""
        question = f"Ticket of day {number}: {writer.prose(40)}"
        traffic.append(Sent(at, claude([cached(f"{opening}.\n{line}{rules}")], [said("user", question)])))
    return list(exchanges(traffic, opening))


def add_day(folder, number, is_broken=False, **more):
    return write_log(folder / f"day{number}.jsonl", day(number, is_broken, **more))


def results(tool):
    """What must not depend on how the runs went."""
    return (
        tool.figures("select request_id, cause, cost_usd, wasted_write_usd from requests order by 1"),
        tool.rows("select request_id, path, char_offset, was, now from divergences order by 1"),
        tool.figures("select cause, requests, saving_usd from findings order by 1"),
        tool.rows("select records, requests from sources order by all"),
    )


@contextmanager
def held(db, read_only):
    """Another process keeps the file open with plain DuckDB. Yields its id, and a function that queries there."""
    script = (
        f"import sys, duckdb; held = duckdb.connect(sys.argv[1], read_only={read_only})\n"
        "for line in sys.stdin: print(held.execute(line).fetchall(), flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, db], **pipes) as holder:

        def ask(query):
            print(query, file=holder.stdin, flush=True)
            return holder.stdout.readline().strip()

        assert ask("select 1") == "[(1,)]"
        yield holder.pid, ask
