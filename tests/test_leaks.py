"""A marked string is planted wherever a log can hold text. It must turn up nowhere that promises to have none."""

import json
import re

import pytest
from nights import DAY
from random_applications import input_usd
from reading import AT, exchange
from test_alerts import webhook  # noqa: F401
from test_prune import contents

import cachewhy
from cachewhy.config import Alerts
from cachewhy.ingest.secrets import joined_tags, key_name
from cachewhy.prompts import keys
from cachewhy.prompts.paths import text_free_path
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import START, Writer, cached, claude, clock, said, write_log

MARK = "zqmark"
KEY = "FAKEfakeFAKEfake0123456789abcd"


def application(changing):
    """Every text holds the mark, and the one named by `changing` also the time."""
    rules = Writer(changing).prose(3000)
    for at in range(int(START), int(START) + 40 * 60, 60):

        def text(place, at=at):
            return f"{MARK} {place} {clock(at) if place == changing else ''}"

        schema = {"type": "object", "properties": {f"{MARK}_{changing}": {"description": text("schema")}}}
        use = {"type": "tool_use", "id": "t1", "name": "look", "input": {f"{MARK}@example.com": {MARK: text("input")}}}
        result = {"type": "tool_result", "tool_use_id": "t1", "content": text("result")}
        messages = [
            said("user", f"{text('question')} {rules}"),
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result, cached(Writer(changing * 2).prose(3000))]},
        ]
        body = claude([{"type": "text", "text": f"You are {MARK} for the {changing} desk. {text('system')}"}], messages)
        body["tools"] = [{"name": "look", "description": text("tool"), "input_schema": schema}]
        body |= {"stop_sequences": [text("stop")], "metadata": {"note": text("metadata")}, "extra": text("setting")}
        yield Sent(at, body, {"template": changing} if changing != "system" else {})


def planned_application():
    """Its plan sorts the tools and moves a line, so a layout, savings and a diff are stored."""
    rules = Writer("planned").prose(3000)
    for number, at in enumerate(range(int(START), int(START) + 40 * 60, 60)):
        body = claude([cached(f"{MARK} time: {clock(at)}\n{MARK} {rules}")], [said("user", f"{MARK} {number}")])
        tools = [{"name": f"{MARK}_{name}", "input_schema": {"properties": {MARK: {}}}} for name in "abc"]
        body["tools"] = tools[number % 3 :] + tools[: number % 3]
        yield Sent(at, body, {"template": "planned"})


@pytest.fixture
def logs(tool):
    for place in ("schema", "system", "input", "result"):
        records = [
            record | {"response": record["response"] | {"content": [{"type": "text", "text": MARK}]}}
            for record in exchanges(application(place), place)
        ]
        odd = [exchange(timestamp=f"{MARK} at noon"), exchange() | {"response": MARK}, {"error": MARK, "status": 500}]
        write_log(tool.folder / "logs" / f"{place}.jsonl", [*records, *odd])
    write_log(tool.folder / "logs/planned.jsonl", exchanges(planned_application(), "planned"))
    cells = f"time,prompt_tokens,{MARK}_cached\n{AT},1,1\n{MARK} 9,1,1\n{AT},{MARK},1\n"
    (tool.folder / "logs/table.csv").write_text(cells)
    return tool.folder / "logs"


def everything_shown(tool):
    reports = [tool.cli("report", "--format", form).stdout for form in ("json", "html")]
    plans = cachewhy.plan(db=tool.db).write_json()
    return contents(tool) + "".join(reports) + plans


def around_the_mark(text):
    return text[max(0, text.find(MARK) - 200) : text.find(MARK) + 50] if MARK in text else None


def test_a_default_alert_has_no_text_and_a_prune_leaves_none(tool, logs, webhook):  # noqa: F811
    tool.analyze(logs, alerts=Alerts(webhook.url, "json"))
    assert tool.value(f"select count(distinct template_id) from divergences where '{MARK}' in path") == 2
    assert len(webhook.taken[0]["alerts"]) >= 4 and around_the_mark(json.dumps(webhook.taken)) is None
    assert tool.value(f"select count(*) from findings where '{MARK}' in fix_before and '{MARK}' in fix_after")
    assert tool.value("select count(*) from internal.layouts") and tool.value("select count(*) from internal.savings")
    cachewhy.prune(older_than=clock(START + DAY), text_only=True, db=tool.db)
    assert around_the_mark(everything_shown(tool)) is None


def test_no_text_is_stored_shown_or_sent_and_it_stays_so(tool, logs, webhook):  # noqa: F811
    later = (logs / "result.jsonl").rename(tool.folder / "upload.jsonl")
    alerts = Alerts(webhook.url, "json", include_text=True)
    tool.analyze(logs, store_text=False, alerts=alerts)
    tool.analyze(later, alerts=alerts)
    assert tool.value("select count(*) from findings") >= 4
    assert around_the_mark(everything_shown(tool) + json.dumps(webhook.taken)) is None
    tool.feed(exchanges(application("question"), "asked"), store_text=True)
    assert MARK in contents(tool)


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("system[0].text", "system[0].text"),
        ("input[3].content[0].text", "input[3].content[0].text"),
        ("messages[1].content[0].input.text", "messages[1].content[0].input"),
        ("tools[2].function.parameters.properties.name", "tools[2].function.parameters"),
        ("messages[1].ann@example.com", "messages[1]"),
    ],
)
def test_a_path_keeps_only_the_keys_of_the_api(path, kept):
    assert text_free_path(path) == kept


def without_keys(text):
    """With stars also for the hash that opens a starred key."""
    return re.sub(rb"[#$%&*@^~]{8}(?=\*{8})", b"*" * 8, keys.without_keys({0: b"no key", 1: text})[1])


@pytest.mark.parametrize("before", ["", " ", "\\n", "\\t", "%20", "%3D", "\\u000a", "\\\\n", "KEY_", "\\u001b[32m"])
def test_a_key_in_a_prompt_is_starred_whatever_stands_before_it(before):
    assert without_keys(f"{before}sk-{KEY} end".encode()) == f"{before}sk-{'*' * len(KEY)} end".encode()


@pytest.mark.parametrize(
    "prefix", ["AIza", "ya29.", "ghp_", "hf_", "r8_", "gsk_", "sk_live_", "xai-", "xoxb-", "pplx-", "github_pat_"]
)
def test_so_are_the_keys_of_other_services(prefix):
    starred = without_keys(text := f"KEY=\\n{prefix}{KEY} end".encode())
    assert len(starred) == len(text) and starred.endswith(b"*" * len(KEY) + b" end")


JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmVk-Ynlfbm9_ib2R5"


@pytest.mark.parametrize(
    ("before", "secret"),
    [
        ("?token=eyJ", JWT[3:]),
        ("Bearer eyJ", JWT[3:]),
        ("bearer ", f"a1{KEY}"),
        ("Authorization: Bearer ", KEY),
        ("\\nBearer ", f"1/{KEY}+a=="),
    ],
)
def test_so_are_web_tokens_and_bearer_tokens(before, secret):
    assert without_keys(f'{before}{secret}" end'.encode()) == f'{before}{"*" * len(secret)}" end'.encode()


@pytest.mark.parametrize("text", [b"Bearer tokens, bearer responsibilities", b"Bearer $TOKEN", b"eyJh" * 50 + b"."])
def test_text_that_only_opens_like_a_token_stays(text):
    assert without_keys(text) == text


def calls_with_a_new_token_each(opening):
    writer = Writer("tokens")
    rules = writer.prose(2000)
    for number in range(40):
        system = f"You act with {opening}{writer.identifier()}{KEY} for the shop.\n{rules}"
        yield Sent(START + 60 * number, claude([cached(system)], [said("user", writer.prose(32))]))


@pytest.mark.parametrize("opening", ["Bearer ", "sk-", JWT])
def test_a_token_that_changes_is_found_as_the_fault_although_it_is_starred(tool, opening):
    traffic = list(calls_with_a_new_token_each(opening))
    tool.feed(exchanges(traffic))
    bodies = [one.body for one in traffic]
    cachewhy.plan(db=tool.db, save=tool.folder / "plan.json")
    fixed = cachewhy.apply(tool.folder / "plan.json", bodies)
    saved = input_usd(traffic) - input_usd(Sent(one.at, body) for one, body in zip(traffic, fixed, strict=True))
    assert tool.rows("select cause, saving_usd from findings") == [("prefix_changed", pytest.approx(saved, rel=0.02))]
    assert saved > 0.8 * input_usd(traffic) and KEY[-10:] not in contents(tool)


@pytest.mark.parametrize("opening", ["Bearer ", "sk-", JWT])
def test_check_shows_no_key(tmp_path, opening):
    bodies = [one.body for one in calls_with_a_new_token_each(opening)][:3]
    faults = cachewhy.check(write_log(tmp_path / "requests.jsonl", bodies))
    assert faults["cause"].to_list() == ["prefix_changed"] and faults["fix_after"][0]
    assert not any(KEY[start : start + 4] in faults.write_json() for start in range(0, 12, 4))


def test_a_key_that_serves_as_a_label_is_hashed(tool):
    labels = {"user": f"sk-{KEY}", "session": f"sk-{KEY}", "upstream": f"https://ann:{KEY}@example.com"}
    tool.feed([exchange(**labels, request={"messages": [said("user", "Hi")], "prompt_cache_key": f"sk-{KEY}"})])
    assert KEY not in contents(tool) and tool.value("select end_user from requests").startswith("key-")


def test_a_word_that_ends_like_a_key_stays():
    assert without_keys(text := b"a task-management-and-planning-tool") == text


@pytest.mark.parametrize("key", [f"ya29.{KEY}", f"r8_{KEY}", "123e4567-e89b-12d3-a456-426614174000", f"a.{KEY[10:]}"])
def test_a_key_field_that_holds_a_key_is_hashed(key):
    assert key_name(key).startswith("key-")


@pytest.mark.parametrize("name", ["prod-search-2026", "Backend (staging)", "apikey_01Rj2N8SVvo6BePZj99NhmiT"])
def test_a_keys_name_stays(name):
    assert key_name(name) == name


def test_secret_tags_are_dropped():
    secrets = dict.fromkeys(
        ("passwd", "db_pwd", "private-key", "userPwd", "dbPass", "signing_key", "Authorization"), "hunter2"
    )
    assert joined_tags(secrets | {"dsn": "postgres://ann:hunter2@db/x", "env": "prod"}) == "env=prod"
