"""Analyses many small files in one run, since a run costs far more than a file."""

import csv
import io
import json
import tarfile
import zipfile
from itertools import count
from typing import NamedTuple

import pyarrow.parquet
from running import Tool

from cachewhy_samples.exports.logged import logged

AT = "2026-12-01T09:00:00Z"
_numbers = count(1)


class Totals(NamedTuple):
    calls: int | None = 0
    prompt: int | None = None
    read: int | None = None
    write: int | None = None
    output: int | None = None


def fresh_id():
    return f"call_{next(_numbers)}"


def totals_of(records):
    calls = list(map(logged, records))
    return Totals(len(calls), *(sum(getattr(call, name) for call in calls) for name in Totals._fields[1:]))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_csv(*rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in rows)
    return text.getvalue()


def exchange(**more):
    """A call of 1,000 prompt tokens: 700 read, 200 written. It has 10 of output."""
    usage = {"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}
    response = {"id": fresh_id(), "model": "claude-sonnet-4-6", "usage": usage | {"output_tokens": 10}}
    return {"timestamp": AT, "response": response, **more}


def exchanges(number):
    return [exchange() for _ in range(number)]


def times(number):
    """The totals of so many `exchange` calls."""
    return Totals(number, 1000 * number, 700 * number, 200 * number, 10 * number)


class Cases(Tool):
    """Each case is a file's content, or a dict of several files by name. It gets a folder of its own."""

    def __init__(self, folder, cases, **settings):
        super().__init__(folder)
        for case, files in cases.items():
            for name, content in (files if isinstance(files, dict) else {"log": files}).items():
                path = folder / "logs" / case / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.outcome = self.analyze(folder / "logs", **settings)
        self._rows = {
            view: self.records(f"from {view}") for view in ("requests", "usage_buckets", "rejects", "sources")
        }

    def of(self, case, view="requests"):
        rows = [row for row in self._rows[view] if f"/logs/{case}/" in row["source_file"].replace("\\", "/")]
        return sorted(rows, key=lambda row: (row["source_file"], row.get("source_line")))

    def totals(self, case):
        rows = [row | {"requests": 1} for row in self.of(case)] + self.of(case, "usage_buckets")
        columns = ("requests", "prompt_tokens", "read_tokens", "write_tokens", "output_tokens")
        known = ([row[column] for row in rows if row[column] is not None] for column in columns)
        return Totals(*(sum(values) if values else None for values in known)) if rows else Totals()

    def reasons(self, case):
        return [row["reason"] for row in self.of(case, "rejects")]

    def notes(self, case):
        return " ".join(note for row in self.of(case, "sources") for note in row["notes"])

    def tally(self, case, column):
        return sum(row[column] for row in self.of(case, "sources"))


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def parquet(rows, **columns):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(pyarrow.Table.from_pylist(rows).to_pydict() | columns), data)
    return data.getvalue()
