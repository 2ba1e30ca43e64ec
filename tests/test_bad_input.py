"""Damage loses only itself and is never silent; limits hold; secrets stay out."""

import gzip
import json
import tracemalloc

import pytest
from reading import AT, Cases, as_csv, exchange, exchanges, lines, parquet, tarred, times, zipped
from test_formats_gateways import entry, har, helicone, payload, spend_log

from cachewhy import zstd
from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.sources import find_sources
from cachewhy.ingest.tasks import read_files


def log(number=3):
    return lines(*exchanges(number)).encode()


def nested(data, depth):
    return nested(gzip.compress(data), depth - 1) if depth else data


def with_a_wrong_checksum(gzipped):
    return gzipped[:-8] + bytes(4) + gzipped[-4:]


def encrypted_first():
    data = bytearray(zipped({"a": log(), "b": log()}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def page():
    return lines({"data": exchanges(1)})


# The content, the fewest calls that must survive, and a part of the reason.
DAMAGED = {
    "torn last line": (log(4)[:-40], 3, "cut off"),
    "line torn in a string": (log(1)[:20] + b"\n" + log(3), 3, "cut off"),
    "text after a record": (log(3) + log(1).strip() + b" ok\n", 3, "not valid JSON from character"),
    "torn first line": (log(4)[40:], 3, "not valid JSON"),
    "text between lines": (log(1) + b"Traceback\n" + log(2), 3, "not valid JSON"),
    "torn array": (json.dumps(exchanges(4), indent=1)[:-40], 3, "cut off"),
    "array with no end": (json.dumps(exchanges(3))[:-1], 3, "cut off"),
    "bad record in an array": (json.dumps(exchanges(4)).replace("700", "seven", 1), 3, "not valid JSON"),
    "torn page among pages": (page() + page()[:60] + "\n" + page() + page(), 3, "line 2"),
    "torn har": (har(*(entry({"text": lines(r["response"])}) for r in exchanges(4)))[:-50], 3, "cut off"),
    "comment above an array": ("// exported\n" + json.dumps(exchanges(3), indent=1), 3, "not valid JSON"),
    "torn gzip": (gzip.compress(log(400))[:-200], 200, "cut off"),
    "gzip that is still open": (gzip.compress(log(400))[:-8], 400, "cut off"),
    "gzip with a wrong checksum": (with_a_wrong_checksum(gzip.compress(log(400))), 400, "CRC check failed"),
    "gzip appended to before its end": (gzip.compress(log(400))[:-8] + gzip.compress(log()), 400, "damaged"),
    "text after gzip": (gzip.compress(log(400)) + b"Upload complete", 400, "damaged"),
    "torn gzip array": (gzip.compress(json.dumps(exchanges(400)).encode())[:-200], 200, "cut off"),
    "torn zstd": (zstd.compress(log(1)) + zstd.compress(log(50))[:-20], 1, "cut off"),
    "torn tar": (tarred({"a": log(), "b": log(200)})[:30_000], 100, "cut off"),
    "torn utf-16": (log(4).decode().encode("utf-16")[:-41], 3, "cut off"),
    "torn zip": (zipped({"a": log()})[:-30], 0, "cut off"),
    "torn parquet": (parquet(exchanges(3))[:-30], 0, "Parquet"),
    "bad member": (zipped({"a": b"\x1f\x8bnot gzip", "b": log()}), 3, "damaged"),
    "encrypted member": (encrypted_first(), 3, "encrypted"),
    "workbook": (zipped({"[Content_Types].xml": b"<a/>"}), 0, "save the sheet as CSV"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), 0, "no model calls in a known format"),
    "empty": (b"", 0, "empty"),
    "negative count": (log(4).replace(b"700", b"-700", 1), 3, "cache_read_input_tokens should hold token counts"),
    "python text": (lines(*exchanges(3), exchange(response=str({"id": 1}))), 3, "json.dumps"),
    "no responses": (lines({"request": {"messages": [{"role": "user", "content": "Hi"}]}}), 0, "without their resp"),
    "deep line": (log() + b'{"request":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n", 3, "nested too deeply"),
    "deep document": (b"[" * 1_000_000, 0, "nested too deeply"),
    "deep archives": (nested(log(), 6), 0, "more than 4 deep"),
}
LAX = {
    "nan": lines(exchange(duration_ms=float("nan"))),
    "nan in an array": json.dumps([exchange(duration_ms=float("nan"))]),
    "half an emoji": lines(exchange(request={"messages": [{"role": "user", "content": "\ud83d"}]})),
    "windows-1252": json.dumps(exchange(service="café"), ensure_ascii=False).encode("cp1252"),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("bad"), {name: content for name, (content, *_) in DAMAGED.items()} | LAX)


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_reported_and_the_rest_is_kept(cases, name):
    _, fewest, reason = DAMAGED[name]
    assert cases.totals(name).calls >= fewest
    assert reason in " ".join(cases.reasons(name))
    assert any(name in warning for warning in cases.outcome.warnings)


@pytest.mark.parametrize("name", LAX)
def test_what_other_programs_call_json_is_read(cases, name):
    assert (cases.totals(name), cases.reasons(name)) == (times(1), [])


def test_named_file_with_nothing_usable_fails_after_the_rest_is_stored(tool):
    (tool.folder / "good").write_bytes(log())
    (tool.folder / "notes").write_text("Dear diary")
    run = tool.cli("analyze", "good", "notes")
    assert (run.returncode, tool.value("select count(*) from requests")) == (1, 3)
    assert "Traceback" not in run.stderr
    with pytest.raises(InputError, match="does not exist"):
        tool.analyze("missing")


def test_million_token_prompt_with_images_is_normal(tool):
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 1_000_000}}
    content = [{"type": "text", "text": "word " * 1_000_000}, *[image] * 5]
    tool.feed([exchange(request={"messages": [{"role": "user", "content": content}]})])
    assert tool.value("select has_body from requests")


LONG = b'{"response": "' + b"a" * (40 << 20) + b'"}'


@pytest.mark.parametrize(
    ("content", "calls", "reason"),
    [
        pytest.param(lambda: log(1) + LONG + b"\n" + log(2), 3, "line 2 is over the limit", id="line"),
        pytest.param(lambda: b"[" + log(1) + b"," + LONG + b"," + log(1) + b"]", 2, "over the limit", id="array"),
        pytest.param(lambda: zstd.compress(log() + b" " * (200 << 20)), 3, "expands past the limit", id="expansion"),
        pytest.param(lambda: b"id,prompt_tokens\na,5\n" + b"a," * (20 << 20), 1, "line 3 is over the limit", id="csv"),
        pytest.param(lambda: b"[" + log(1) + b",[]" * (1 << 20), 1, "empty lists", id="empty lists"),
        pytest.param(lambda: log() + b"\n" * (1 << 20), 3, "empty lines", id="empty lines"),
    ],
)
def test_limits_are_kept_in_bounded_memory(tmp_path, monkeypatch, content, calls, reason):
    for module in ("lines", "documents", "tables"):
        monkeypatch.setattr(f"cachewhy.ingest.{module}.RECORD_BYTES", 1 << 20)
    monkeypatch.setattr("cachewhy.ingest.limits.EXPANSION_FLOOR_BYTES", 1 << 20)
    (tmp_path / "log").write_bytes(content())
    tracemalloc.start()
    (tally,) = read_files(find_sources([tmp_path / "log"], tmp_path), Config()).tallies
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tally.calls, reason in tally.problem) == (calls, True)
    assert peak < 20 << 20


def test_secrets_are_never_stored_or_printed(tool):
    key, word = "sk-ant-api03-SECRETSECRET", "SECRETSECRET"
    headers = {"Authorization": f"Bearer {key}", "x-api-key": word, "Cookie": f"session={word}"}
    url = f"https://user:{word}@api.anthropic.com/v1/messages?key={word}"
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": "mcp", "authorization": word}]}
    captured = entry({"text": lines(exchange()["response"])}, url)
    captured["request"]["headers"] = [{"name": name, "value": value} for name, value in headers.items()]
    files = {
        "exchange": lines(
            exchange(url=url, api_key=key, headers=headers, tags=headers, request={"headers": headers, "body": body}),
            exchange(tags=[key, f"Cookie: {word}", "kept"]),
        )
        + f'{{"api_key": "{key}", "resp',
        "har": har(captured),
        "litellm": lines(payload(api_base=url, request_tags=[f"x-api-key: {word}"], model_parameters={"api_key": key})),
        "spend": lines(spend_log(api_key=key, proxy_server_request=body | {"metadata": {"headers": headers}})),
        "helicone": lines(helicone("OPENAI", 1000, properties=headers, target_url=url)),
        "table": as_csv({"time": AT, "prompt_tokens": 5, "api_key": key}, {"time": key, "prompt_tokens": 5}),
    }
    cases = Cases(tool.folder, files)
    assert all(cases.totals(name).calls for name in files)
    assert cases.of("exchange")[1]["tags"] == ["kept"]
    tables = [name for (name,) in tool.rows("select table_name from duckdb_tables() where schema_name = 'internal'")]
    stored = [tool.rows(f"from internal.{table}") for table in tables]
    text = [zstd.decompress(page) for (page,) in tool.rows("select data from internal.pages")]
    assert "Hi" in repr(text)
    assert word not in repr([stored, text, cases.outcome, tool.cli("report", "--format", "json").stdout])
