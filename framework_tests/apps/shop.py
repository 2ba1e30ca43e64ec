"""What the Python applications share: the script that a test wrote, its clock, and a ban on other hosts."""

import json
import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import time_machine

_SCRIPT = json.loads(Path("script.json").read_text("utf-8"))
INSTRUCTIONS: str = _SCRIPT["instructions"]
FAULT: str = _SCRIPT["fault"]
IS_FIXED: bool = _SCRIPT["is_fixed"]
CLAUDE = "claude-sonnet-4-6"


class Visit(NamedTuple):
    conversation: int
    question: str


def visits() -> Iterator[Visit]:
    """The customers' questions. The clock is set to the time of each, so that hours pass in a moment."""
    for visit in _SCRIPT["visits"]:
        with time_machine.travel(visit["at"]):
            yield Visit(visit["conversation"], visit["question"])


def now() -> str:
    return f"Current time: {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def find_order(order: str) -> str:
    """Look up where an order is."""
    return f"Order {order} is with the carrier."


def _refuse_other_hosts(event: str, arguments: tuple) -> None:
    """Ends the process, since a library would swallow an exception from its telemetry."""
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        print(f"the application looked up {arguments[0]}", file=sys.stderr, flush=True)
        os._exit(1)


sys.addaudithook(_refuse_other_hosts)
