"""Compression, archives, encodings and JSON layouts, told by content: no file here has a telling name."""

import bz2
import gzip
import json
import lzma
import zlib

import pyarrow
import pytest
from reading import AT, Cases, exchanges, lines, parquet, tarred, times, zipped

from cachewhy import zstd


def log(number=3):
    return lines(*exchanges(number)).encode()


def pretty(value):
    return json.dumps(value, indent=2)


def with_every_header_field(gzipped):
    """An extra field as bgzip writes, a name, a long comment, and the header's own checksum."""
    header = gzipped[:3] + b"\x1e" + gzipped[4:10] + b"\6\0BC\2\0\0\0" + b"log\0" + b"note " * 2000 + b"\0"
    return header + zlib.crc32(header).to_bytes(4, "little")[:2] + gzipped[10:]


CASES = {
    "gzip": gzip.compress(log()),
    "gzip members": gzip.compress(log(1)) + gzip.compress(log(2)),
    "gzip padded with zeros": gzip.compress(log(1)) + bytes(20_000) + gzip.compress(log(2)) + bytes(9),
    "gzip with every header field": with_every_header_field(gzip.compress(log())),
    "zstd": zstd.compress(log()),
    "bzip2": bz2.compress(log()),
    "xz": lzma.compress(log()),
    "zip": zipped({"a/b": log(1), "c": gzip.compress(log(2)), "__MACOSX/._c": b"\0\5", ".DS_Store": b"\0"}),
    "tar": tarred({"./a": log(1), "b": log(2)}),
    "tar gzip": gzip.compress(tarred({"a": log()})),
    "zip in tar zstd": zstd.compress(tarred({"a": zipped({"b": log()})})),
    "folders": {"a/b/c": log(1), "d": log(2)},
    "bom": b"\xef\xbb\xbf" + log(),
    "boms of joined files": b"\xef\xbb\xbf" + log(1) + b"\xef\xbb\xbf" + log(2),
    "crlf": log().replace(b"\n", b"\r\n"),
    "cr": log().replace(b"\n", b"\r"),
    "blank lines": b"\n\n" + log().replace(b"\n", b"\n \n").rstrip(),
    "utf-16": log().decode().encode("utf-16"),
    "utf-16 without a mark": log().decode().encode("utf-16-le"),
    "utf-16 array in gzip": gzip.compress(pretty(exchanges(3)).encode("utf-16")),
    "array": json.dumps(exchanges(3)),
    "pretty array": pretty(exchanges(3)),
    "pretty objects": "\n".join(map(pretty, exchanges(3))),
    "objects run together": "".join(map(json.dumps, exchanges(3))),
    "page": "\n" + lines({"object": "list", "data": exchanges(3)}),
    "pages": lines({"data": exchanges(1)}, {"data": exchanges(2)}),
    "array of pages": pretty([{"data": exchanges(1)}, {"data": exchanges(2)}]),
    "page past the head": lines(
        {"about": "x" * 300_000, "records": [r | {"tags": "y" * 500_000} for r in exchanges(3)]}
    ),
    "powershell list": pretty({"value": exchanges(3), "Count": 3}),
    "parquet": parquet(exchanges(3)),
    "parquet in zip": zipped({"a": parquet(exchanges(3))}),
    "parquet nanoseconds": parquet(exchanges(3), timestamp=pyarrow.array([1796115600_000000001] * 3, "timestamp[ns]")),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("containers"), CASES)


@pytest.mark.parametrize("name", CASES)
def test_same_calls_however_they_are_saved(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (times(3), [])
    assert {row["started_at"].isoformat() for row in cases.of(name)} == {AT.replace("Z", "+00:00")}


def test_source_names_the_member_and_the_line(cases):
    assert [(row["source_file"].rpartition("/log")[2], row["source_line"]) for row in cases.of("zip")] == [
        ("!a/b", 1),
        ("!c", 1),
        ("!c", 2),
    ]
    assert [row["source_line"] for row in cases.of("pretty array")] == [2, 15, 28]


def test_glob_and_standard_input(tool):
    for name in ("a.jsonl", "b.jsonl", "c.txt"):
        (tool.folder / name).write_bytes(log(1))
    assert tool.cli("analyze", "*.jsonl", "-", input=log().decode()).returncode == 0
    assert tool.value("select count(*) from requests") == 5


def test_large_files_are_read_in_parts_with_the_same_lines(tool, monkeypatch):
    monkeypatch.setattr("cachewhy.ingest.schedule.SMALL_FILE_BYTES", 1000)
    monkeypatch.setattr("cachewhy.ingest.schedule.PART_BYTES", 2000)
    files = {
        "plain": log(100),
        "packed": gzip.compress(log(100)),
        "array": b"[" + log(100).replace(b"\n{", b",\n{") + b"]",
    }
    cases = Cases(tool.folder, files)
    for name in files:
        assert [row["source_line"] for row in cases.of(name)] == list(range(1, 101))


def test_links_that_lead_nowhere_are_passed_over(tool):
    (folder := tool.folder / "logs").mkdir()
    (folder / "log.jsonl").write_bytes(log(2))
    for name, target in {"loop": "loop", "dead": "missing", "through a file": "log.jsonl/inner"}.items():
        (folder / name).symlink_to(target)
    assert tool.analyze(folder).new_requests == 2
