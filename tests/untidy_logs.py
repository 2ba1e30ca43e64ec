"""Synthetic logs of the kinds that are hard on the dashboard."""

from reading import as_csv

from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import cached, claude, clock, said

START = 1_796_112_000  # 2026-12-01 08:00 UTC
RULES = " ".join(f"Rule {n} holds." for n in range(600))
MILLION = 1_000_000


def counted_call(number, read=0, write=0, plain=10, seconds=20, model="claude-sonnet-4-6", **more):
    """A call that is logged without its body."""
    usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    response = {"id": f"msg_{number}", "type": "message", "model": model, "usage": usage | {"output_tokens": 100}}
    return {"timestamp": clock(START + seconds * number), "response": response, **more}


def calls_without_cache_counts(calls=30):
    for number in range(calls):
        usage = {"prompt_tokens": 9000, "completion_tokens": 50}
        yield {
            "timestamp": clock(START + 20 * number),
            "response": {"id": f"c{number}", "model": "gpt-4o", "usage": usage},
        }


def long_run(turns=320, rebuilt_turn=290):
    """Turn N has the id msg_N."""
    for turn in range(1, turns + 1):
        prompt = 5000 + 300 * turn
        read = 0 if turn in (1, rebuilt_turn) else prompt - 300
        yield counted_call(turn, read, prompt - read, conversation="long")


def with_instructions(texts, seed=""):
    bodies = (claude([cached(text)], [said("user", f"Question {number}")]) for number, text in enumerate(texts))
    return exchanges((Sent(START + 30 * number, body) for number, body in enumerate(bodies)), seed)


def console_row(day, key, read, write):
    row = {"usage_date_utc": f"2026-11-{day:02}", "model_version": "claude-sonnet-4-6", "api_key": key}
    counts = {"no_cache": MILLION, "cache_read": read} | ({} if write is None else {"cache_write_5m": write})
    row |= {"workspace": "Default", "usage_output_tokens": 0}
    return row | {f"usage_input_tokens_{kind}": count for kind, count in counts.items()}


def console_fortnight(path):
    """One key writes and another reads. Nothing is read on the 3rd and 4th, and 10M tokens are written on the 3rd."""
    rows = []
    for day in range(1, 15):
        rows.append(console_row(day, "writer", 0, {3: 10 * MILLION, 4: 0}.get(day, MILLION)))
        rows.append(console_row(day, "reader", 0 if day in (3, 4) else 20 * MILLION, 0))
    path.write_text(as_csv(*rows), "utf-8")
    return path
