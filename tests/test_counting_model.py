"""Whatever happens to the files, the stored calls are those of a plain model: each log holds a set of calls."""

import random
from typing import NamedTuple

import pytest

import cachewhy
from cachewhy.ingest import schedule
from cachewhy_samples.writing import START, clock, json_lines

STEPS = 30


class Made(NamedTuple):
    """A call. Those of one `second` without an id say the same."""

    number: int
    second: int
    kind: str
    tokens: int

    def record(self, has_extra_key):
        ids = {"provider": {"id": f"chatcmpl-{self.number}"}, "own": {"id": self.number % 6}, "none": {}}[self.kind]
        counts = {"prompt_tokens": self.tokens, "cached_tokens": 0, "completion_tokens": 5}
        record = {"timestamp": clock(START + self.second), "model": "gpt-4o", **ids, **counts}
        return dict(sorted((record | {"host": "a"}).items())) if has_extra_key else record


class World:
    def __init__(self, tool, seed):
        self.tool, self.random = tool, random.Random(seed)
        self.logs = tool.folder / "logs"
        self.logs.mkdir()
        self.on_disk = {}  # the calls in each file
        self.held = {}  # the calls that each source held when it was read
        self.rotated_away = set()
        self.made = self.uploads = 0

    def fresh_calls(self):
        calls = []
        for _ in range(self.random.randint(3, 5)):
            kind, second = self.random.choice(["provider", "own", "none"]), self.made + 1
            for _ in range(self.random.randint(1, 3) if kind == "none" else 1):
                self.made += 1
                calls.append(Made(self.made, second, kind, 2000))
        return calls

    def write(self, name, calls, has_extra_key=False):
        self.on_disk[name] = calls
        (self.logs / name).write_bytes(json_lines([call.record(has_extra_key) for call in calls]))

    def some_file(self):
        return self.random.choice(sorted(self.on_disk))

    def append(self):
        self.write("app.log", self.on_disk.get("app.log", []) + self.fresh_calls())

    def rotate(self):
        self.write("app.log.2", self.on_disk.get("app.log.1", []))
        self.write("app.log.1", self.on_disk["app.log"])
        self.write("app.log", self.fresh_calls() if self.random.random() < 0.7 else [])

    def copy(self):
        self.write(f"copy{self.random.randint(1, 2)}.log", self.on_disk[self.some_file()])

    def rewrite(self):
        """Exported again with another key, and without the oldest second."""
        calls = self.on_disk[name := self.some_file()]
        self.write(name, [call for call in calls if call.second != calls[0].second], has_extra_key=True)

    def analyse(self):
        self.tool.analyze(self.logs)
        for name, calls in self.on_disk.items():
            self.rotated_away |= self.held.get(name, set()) - set(calls)
            self.held[name] = set(calls)

    def upload(self):
        self.uploads += 1
        name, calls = f"../upload{self.uploads}.log", self.on_disk[self.some_file()] + self.fresh_calls()
        self.write(name, calls)
        self.tool.analyze(self.logs / name)
        (self.logs / name).unlink()
        self.held[name] = set(self.on_disk.pop(name))

    def undo(self):
        if uploads := sorted(name for name in self.held if "upload" in name):
            self.drop(self.random.choice(uploads))

    def prune(self):
        if self.held:
            self.drop(self.random.choice(sorted(self.held)))

    def drop(self, name):
        cachewhy.prune(source=str(self.logs / name), db=self.tool.db)
        del self.held[name]

    def expected(self):
        """A call that was rotated away stays, and belongs to another log as soon as one holds it."""
        self.rotated_away.difference_update(*self.held.values())
        return sorted((START + call.second, call.tokens) for call in self.rotated_away.union(*self.held.values()))


@pytest.mark.parametrize("seed", range(3))
def test_stored_calls_are_the_models(tool, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(schedule, "SMALL_FILE_BYTES", 100)
    world = World(tool, seed)
    world.append()
    world.analyse()
    on_files = [world.append, world.rotate, world.copy, world.rewrite]
    on_database = [world.analyse, world.analyse, world.analyse, world.upload, world.undo, world.prune]
    taken = []
    for _ in range(STEPS):
        step = world.random.choice(on_files + on_database)
        taken.append(step.__name__)
        step()
        if step in on_database:
            stored = tool.rows("select epoch(started_at), prompt_tokens from requests order by all")
            assert stored == world.expected(), taken
    assert tool.value("select count(*) - count(distinct request_id) from requests") == 0
