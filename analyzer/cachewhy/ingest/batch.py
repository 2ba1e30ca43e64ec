"""Collects what the formats read, and hands it over as frames and pages."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from cachewhy.call_frames import BUCKET_COLUMNS, calls_frame, to_frame
from cachewhy.calls import Bucket, Call
from cachewhy.config import Config
from cachewhy.frames import stacked, with_categories
from cachewhy.ingest.apis.requests import PromptReader, Request
from cachewhy.ingest.completion import complete, flag_unknown_lifetime
from cachewhy.ingest.limits import LISTED_REJECTS, NOTES
from cachewhy.ingest.secrets import KEY_IN_A_LABEL, hashed_keys
from cachewhy.prompts.packing import pack
from cachewhy.prompts.pages import Page
from cachewhy.prompts.sketch import Sketch
from cachewhy.providers.rules import Rulebook

_CALLS_PER_FRAME = 2048  # few enough to stay in the processor's cache, which makes framing them three times faster
# Labels that some applications fill with the caller's API key.
_MAY_HOLD_KEYS = ("end_user", "scope", "cache_key", "conversation", "route", "team")


@dataclass
class Tally:
    """What became of the records of one log, or of one part of it."""

    source: str
    name: str  # the source's, or that of a member of it
    format: str | None
    # For a range of a file: its whole lines, and the offset after them.
    lines: int = 0
    resume_offset: int | None = None
    calls: int = 0
    buckets: int = 0
    failed_calls: int = 0
    replayed_responses: int = 0
    links: int = 0  # how many of the batch's links it added
    rejects: list[tuple[int, str]] = field(default_factory=list)
    unlisted_rejects: int = 0
    notes: set[str] = field(default_factory=set)
    problem: str = ""  # why the log, or its end, could not be read

    @property
    def all_rejects(self) -> int:
        return len(self.rejects) + self.unlisted_rejects

    def reject(self, line: int, reason: str) -> None:
        if len(self.rejects) < LISTED_REJECTS:
            self.rejects.append((line, reason))
        else:
            self.unlisted_rejects += 1

    def extend(self, part: "Tally") -> None:
        """Add the next part of the same log, whose lines are numbered from its own start."""
        for line, reason in part.rejects:
            self.reject(self.lines + line, reason)
        self.lines += part.lines
        self.resume_offset = part.resume_offset
        self.calls += part.calls
        self.buckets += part.buckets
        self.failed_calls += part.failed_calls
        self.replayed_responses += part.replayed_responses
        self.unlisted_rejects += part.unlisted_rejects
        self.note(part.notes)
        self.problem = self.problem or part.problem

    def note(self, notes: Iterable[str]) -> None:
        self.notes.update(sorted(set(notes) - self.notes)[: max(0, NOTES - len(self.notes))])


@dataclass
class Parsed:
    """What one task has read."""

    tallies: list[Tally]
    calls: pl.DataFrame  # in the order of the tallies, as are the buckets
    buckets: pl.DataFrame
    links: dict[str, str]
    pages: list[Page]
    sketches: dict[int, Sketch]


class Batch:
    """The calls and buckets of one task, which reads several logs or a part of one."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.line = 0  # of the record that is being read
        self.tally = Tally("", "", None)
        self.links: dict[str, str] = {}  # what a format's `combine` needs from records that are no calls
        self.found_columns: set[str] = set()  # of those that the user named
        self.rules = Rulebook(config)
        self._tallies: list[Tally] = []
        self._calls: list[Call] = []
        self._frames: list[pl.DataFrame] = []
        self._amends_calls = False
        self._counted_links = 0
        self._buckets: list[Bucket] = []
        self._prompts = PromptReader()

    def begin(self, source: str, name: str, format_name: str | None, amends_calls: bool) -> Tally:
        """Start on a log. `amends_calls` says that the format may still change a call that it has added."""
        self._frame_calls()
        self._count_links()
        self._amends_calls = amends_calls
        self.tally = Tally(source, name, format_name)
        self.line = 0
        self._tallies.append(self.tally)
        return self.tally

    def add(self, call: Call, request: Request | None = None, url: str | None = None) -> None:
        """Complete a call from its request and URL, and keep it."""
        complete(call, request, url)
        if request:
            self._prompts.attach(call, request, self.rules[call.provider, call.model])
        if call.write_tokens and call.long_write_tokens is None:
            flag_unknown_lifetime(call, self.rules[call.provider, call.model])
        call.source_line = call.source_line or self.line
        self._calls.append(call)
        self.tally.calls += 1
        if len(self._calls) >= _CALLS_PER_FRAME and not self._amends_calls:
            self._frame_calls()

    def add_bucket(self, bucket: Bucket) -> None:
        bucket.source_line = self.line
        self._buckets.append(bucket)
        self.tally.buckets += 1

    def finish(self) -> Parsed:
        prompts = self._prompts
        self._frame_calls(least=1)
        self._count_links()
        calls = with_categories(_without_keys(stacked(self._frames, {}).rechunk()))
        buckets = to_frame(self._buckets, BUCKET_COLUMNS)
        pages = list(pack(prompts.splitter.payloads))
        return Parsed(self._tallies, calls, buckets, self.links, pages, prompts.wordings.sketches)

    def _count_links(self) -> None:
        self.tally.links, self._counted_links = len(self.links) - self._counted_links, len(self.links)

    def _frame_calls(self, least: int = _CALLS_PER_FRAME) -> None:
        if len(self._calls) >= least:
            self._frames.append(calls_frame(self._calls))
            self._calls = []


def _without_keys(calls: pl.DataFrame) -> pl.DataFrame:
    for name in _MAY_HOLD_KEYS:
        if name in calls and (keys := calls[name].filter(calls[name].str.contains(KEY_IN_A_LABEL)).unique().to_list()):
            calls = calls.with_columns(pl.col(name).replace(keys, list(map(hashed_keys, keys))))
    return calls
