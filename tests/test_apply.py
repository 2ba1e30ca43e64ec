"""`apply` keeps all text, gives a request that the provider accepts, and changes nothing the second time."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from anthropic import Omit
from anthropic.types import TextBlock
from applications import APPLICATIONS, traffic
from plans_by_hand import plans_for
from random_applications import RandomApplication, input_usd, logged
from request_shapes import APIS, Shaped, losses, refusals, spoken
from running import Tool
from typer.testing import CliRunner

import cachewhy
from cachewhy.cli import app
from cachewhy.errors import InputError
from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, Writer, cached, claude, clock, said, text, write_log

RULES = Writer("rules").prose(2000)
CLOCKED = {"model": CLAUDE, "turns": 3, "pause": (40, 200), "slots": ["clock"], "marks": "system last"}


def faults(before, saved, moves_text):
    """What is wrong with the rewritten request."""
    kept = deepcopy(before)
    after = saved.apply(before)
    assert json.dumps(before) == json.dumps(kept)
    return [*losses(before, after, moves_text), *refusals(after)]


def is_settled(before, saved):
    after = saved.apply(before)
    return json.dumps(saved.apply(after)) == json.dumps(after)


@pytest.mark.parametrize("api", APIS)
def test_any_plan_gives_a_valid_request_with_the_same_text(api):
    changed = 0
    for seed in range(12):
        application = Shaped(api, seed)
        bodies = application.requests()
        url = (
            f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{APIS[api]}/converse" if api == "converse" else None
        )
        for number, (plan, saved) in enumerate(plans_for(bodies, [f"{api}{seed}{n}" for n in range(5)], url)):
            for body in bodies[-3:]:
                after = saved.apply(body)
                changed += after != body
                assert faults(body, saved, plan.moves_text) == [], (application, plan)
                if number < 2 or not plan.moved:
                    assert is_settled(body, saved), (application, plan)
                else:  # a drawn plan may mark a slot that cannot be told from its neighbour once both have moved
                    assert spoken(saved.apply(after)) == spoken(after), (application, plan)
    assert changed > 100


@pytest.mark.parametrize("name", APPLICATIONS)
def test_the_searched_plans_suit_each_known_application(name):
    bodies = [sent.body for sent in traffic(name, seed=1, hours=1)[:16]]
    for plan, saved in plans_for(bodies, drawn=[]):
        for body in bodies[-4:]:
            assert faults(body, saved, plan.moves_text) == []
            assert is_settled(body, saved)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Applications with many kinds of fault, analysed once. The first has a clock in its instructions."""
    tool = Tool(tmp_path_factory.mktemp("planned"))
    applications = [RandomApplication("clocked", **CLOCKED), *map(RandomApplication, range(10))]
    tool.feed(logged(applications, hours=1))
    cachewhy.plan(db=tool.db, save=tool.folder / "plan.json")
    return applications, tool.folder / "plan.json"


def test_a_saved_plan_suits_the_next_days_requests(planned):
    applications, path = planned
    saved = cachewhy.load_plan(path)
    for application in applications:
        for sent in application.traffic(hours=0.5, day=1)[:8]:
            assert faults(sent.body, saved, moves_text=True) == [], application
            assert is_settled(sent.body, saved), application
    assert len(saved.templates) > 5


def test_a_saved_plan_holds_no_prompt_text(planned):
    applications, path = planned
    words = {word for one in applications for _, word in spoken(one.traffic(hours=0.5)[0].body) if len(word) > 6}
    assert len(words) > 100
    assert [word for word in words if f'"{word}' in path.read_text() or f" {word}" in path.read_text()] == []


def test_a_plan_from_a_database_without_text_saves_as_much(tool, planned):
    (application, *_), with_text = planned
    tool.feed(logged([application], hours=1), store_text=False)
    cachewhy.plan(db=tool.db, save="plan.json")
    sent = application.traffic(hours=1, day=1)

    def cost(path):
        bodies = cachewhy.apply(path, [one.body for one in sent])
        return input_usd([Sent(one.at, body) for one, body in zip(sent, bodies, strict=True)])

    assert cost("plan.json") == pytest.approx(cost(with_text), rel=0.02)
    assert cost("plan.json") < 0.6 * input_usd(sent)


def clocked_body(planned):
    return planned[0][0].traffic(hours=0.5, day=1)[0].body


def test_what_the_plan_does_not_know_passes_unchanged(planned):
    known, saved = clocked_body(planned), cachewhy.load_plan(planned[1])
    strangers = [
        claude([cached(RULES)], [said("user", "Hello")]),
        known | {"model": "gpt-4.1"},
        known | {"messages": ["a list of strings"]},
        known | {"messages": [{"role": "user", "content": ["a list of strings"]}]},
        known | {"messages": "a string"},
        known | {"toolConfig": 3},
        known | {"messages": [said("user", "half a pair: \ud83d")]},
        known | {"previous_response_id": "resp_1"},
        {"body": known},
        {"model": CLAUDE, "systemInstruction": {"parts": known["system"]}, "contents": [{"parts": [{"text": "Hi"}]}]},
        {"model": "text-embedding-3-small", "input": [[1, 2, 3]]},
        {},
        None,
    ]
    assert saved.apply(known) != known
    assert [saved.apply(body) is body for body in strangers] == [True] * len(strangers)


def test_a_sound_template_that_opens_like_a_planned_one_is_left_alone(tool):
    w = Writer("siblings")
    own = w.prose(300)
    sound = [
        Sent(at, claude([cached(f"{RULES}\n{own}")], [said("user", w.prose(30))]), {"template": "sound"})
        for at in w.times(1, 40, 80)
    ]
    unmarked = [
        Sent(at, claude([text(RULES)], [said("user", w.prose(30))]), {"template": "unmarked"})
        for at in w.times(1, 40, 80)
    ]
    tool.feed(exchanges(sound + unmarked))
    cachewhy.plan(db=tool.db, save="plan.json")
    after = cachewhy.apply("plan.json", [sound[0].body, unmarked[0].body])
    assert (after[0], after[1]["system"]) == (sound[0].body, [cached(RULES)])


def test_the_arguments_of_an_sdk_call_keep_their_python_values(planned):
    picture = {"type": "image", "source": {"bytes": b"\x89PNG"}}
    answer = {"role": "assistant", "content": [TextBlock(type="text", text="A parcel.")]}
    more = {"messages": (said("user", picture), answer, said("user", "Whose?")), "thinking": Omit()}
    after = cachewhy.load_plan(planned[1]).apply(clocked_body(planned) | more)
    assert after["messages"][0] == said("user", picture)
    assert after["messages"][1]["content"][0]["text"] == "A parcel."
    assert after["messages"][3]["content"][0]["text"].startswith("The time is")
    assert after["thinking"] is more["thinking"]


def test_text_that_moves_behind_a_named_message_is_kept():
    def body(minute):
        system = {"role": "system", "name": "rules", "content": f"Time: {clock(60 * minute)}\n{RULES}"}
        return {"model": "gpt-4.1", "messages": [system, {"role": "user", "content": f"Question {minute}"}]}

    _, saved = next(plans_for([body(minute) for minute in range(6)], drawn=[]))
    assert saved.apply(body(9))["messages"][0]["content"] == f"{RULES}\nTime: {clock(540)}\n"


def test_a_marker_on_a_tool_call_is_taken_off_with_the_others():
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": RULES},
        said("user", "Hi"),
        {"role": "assistant", "tool_calls": [cached(call)]},
    ]
    bodies = [
        {"model": CLAUDE, "messages": [*messages, {"role": "tool", "tool_call_id": "1", "content": f"{n}"}]}
        for n in range(4)
    ]
    for _, saved in plans_for(bodies, drawn=range(6)):
        assert list(refusals(saved.apply(bodies[0]))) == []


def test_threads_can_share_a_plan(planned):
    saved, bodies = cachewhy.load_plan(planned[1]), [sent.body for sent in planned[0][0].traffic(hours=0.5)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(saved.apply, bodies)) == cachewhy.apply(planned[1], bodies)


def test_the_command_prints_a_line_for_each_body(planned, tmp_path):
    known = clocked_body(planned)
    write_log(tmp_path / "requests.jsonl", [known, {"request": known}, {"other": "값"}])
    done = CliRunner().invoke(app, ["apply", str(planned[1]), "requests.jsonl"])
    after = cachewhy.load_plan(planned[1]).apply(known)
    assert list(map(json.loads, done.stdout.splitlines())) == [after, after, {"other": "값"}]
    assert done.stderr == "Changed 2 of 3 requests.\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be read"), ("[]", "is not a plan"), ("{", "is not a plan"), ('{"cachewhy_plan": 9}', "Upgrade")],
)
def test_a_file_that_is_no_plan_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "plan.json").write_text(content)
    with pytest.raises(InputError, match=f"plan.json.*{message}"):
        cachewhy.load_plan("plan.json")
