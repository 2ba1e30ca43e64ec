"""The shop's five applications from Tuesday 1 to Monday 7 December 2026, and what happens to them."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import islice

from cachewhy_samples.provider import Json, Sent, exchanges
from cachewhy_samples.shop import messages
from cachewhy_samples.shop.catalogue import ITEMS
from cachewhy_samples.shop.tools import CODING_TOOLS, ORDER_TOOLS, PROJECTS, coding_task
from cachewhy_samples.writing import CLAUDE, START, Writer, cached, chat, claude, clock, json_lines, said

HOUR, DAY = 3600, 86_400
TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, SUNDAY, MONDAY = WEEK = [START + DAY * day for day in range(7)]  # 08:00

TOOLS_SHUFFLED_AT, TOOLS_SORTED_AT = WEDNESDAY + 2 * HOUR, FRIDAY + HOUR
DEARER_MODEL_AT, DEARER_MODEL = FRIDAY, "claude-opus-4-8"
CLOCK_ADDED_AT = FRIDAY + 6 * HOUR

_SUMMARY = "Summary of the work so far: the state checks were tightened and the package's tests pass. Carry on."
_COMPACTED_AFTER = 20  # turns


def _prompt(name: str, lines: Iterable[str] = ()) -> str:
    return files(__package__).joinpath("prompts", f"{name}.md").read_text("utf-8") + "\n".join(lines)


def _times(writer: Writer, hours: float, shortest: float, longest: float) -> Iterator[float]:
    """Some hours of each day. Weekends are shorter."""
    for day in WEEK:
        yield from writer.times(hours * (0.6 if day in (SATURDAY, SUNDAY) else 1), shortest, longest, day)


def _made_by(team: str, service: str, project: str, client: str, version: str, end_user: str | None = None) -> Json:
    fields = {"team": team, "service": service, "project": project, "client": client, "client_version": version}
    return fields | ({"end_user": end_user} if end_user else {})


def _customer(writer: Writer) -> str:
    """A few customers write often, and most seldom."""
    return f"customer-{100 + int(writer.paretovariate(0.5)) % 200}"


def support_triage(writer: Writer) -> Iterator[Sent]:
    """Healthy until Friday's deploy puts the current time into the system prompt. Nobody has noticed yet."""
    role, rules = _prompt("triage_role"), _prompt("triage_rules", (item.for_support() for item in ITEMS))
    for at in _times(writer, 8, 30, 200):
        is_broken = at >= CLOCK_ADDED_AT
        line = f"Current time: {clock(at)}\n" if is_broken else ""
        body = claude([cached(f"{role}{line}\n{rules}")], [said("user", messages.ticket(writer))])
        version = "2.4.0" if is_broken else "2.3.1"
        yield Sent(at, body, _made_by("support", "ticket-router", "helpdesk", "helpdesk", version, _customer(writer)))


def order_assistant(writer: Writer) -> Iterator[Sent]:
    """Wednesday's deploy takes the tools out of a set, in another order each time. Friday's sorts them."""
    system = [cached(_prompt("orders", (item.for_support() for item in ITEMS[:93])))]
    for at in _times(writer, 8, 90, 280):
        if at < TOOLS_SHUFFLED_AT:
            version, tools = "5.1.0", ORDER_TOOLS
        elif at < TOOLS_SORTED_AT:
            version, tools = "5.2.0", writer.sample(ORDER_TOOLS, len(ORDER_TOOLS))
        else:
            version, tools = "5.2.1", sorted(ORDER_TOOLS, key=lambda tool: tool["name"])
        body = claude(system, [said("user", messages.order_question(writer))], tools=tools)
        yield Sent(at, body, _made_by("web", "order-chat", "storefront", "shop-web", version, _customer(writer)))


def korean_helpdesk(writer: Writer) -> Iterator[Sent]:
    """The time and the customer's number sit inside the first 1,024 tokens, so OpenAI never finds a prefix."""
    role, rules = _prompt("helpdesk_role"), _prompt("helpdesk_rules", (item.in_korean() for item in ITEMS[:93]))
    for at in _times(writer, 5, 100, 280):
        customer = _customer(writer)
        today = f"오늘: {clock(at + 9 * HOUR, '%Y년 %m월 %d일 %H:%M')}\n고객 번호: {customer[-3:]}\n\n"
        body = chat(
            "gpt-4o", role + today + rules, messages.korean_question(writer), prompt_cache_retention="in_memory"
        )
        yield Sent(at, body, _made_by("support", "helpdesk-kr", "helpdesk", "helpdesk-kr", "1.8.2", customer))


def stock_report(writer: Writer) -> Iterator[Sent]:
    """Runs every quarter of an hour, with a cache that lasts five minutes."""
    system = [cached(_prompt("stock", (item.for_warehouse() for item in ITEMS)))]
    for at in _times(writer, 8, 895, 905):
        body = claude(system, [said("user", messages.stock_movements(writer))])
        yield Sent(at, body, _made_by("logistics", "stock-report", "warehouse-api", "stock-cron", "0.9.4"))


def coding_agent(writer: Writer) -> Iterator[Sent]:
    """Caches well all week, and still costs more from Friday, when it moves to a dearer model."""
    system = [cached(_prompt("coding"), "1h")]
    for day in (TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, MONDAY):
        model, version = (DEARER_MODEL, "3.1.0") if day >= DEARER_MODEL_AT else (CLAUDE, "3.0.2")
        for at in writer.times(7, 2400, 3400, day):
            project, developer = writer.choice(PROJECTS), f"developer-{writer.randint(1, 4)}"
            made_by = _made_by("platform", "dev-tools", project, "shop-agent", version, developer)
            made_by["conversation"] = writer.identifier()
            for history in _histories(project, writer):
                body = claude(system, history, model=model, tools=CODING_TOOLS, cache_control={"type": "ephemeral"})
                yield Sent(at, body, made_by)
                at = round(at + writer.uniform(8, 45), 3)


def _histories(project: str, writer: Writer) -> Iterator[list[Json]]:
    """The messages of each turn. A long run is compacted once."""
    request, steps = coding_task(project, writer)
    history = [said("user", request)]
    for turn, step in enumerate(islice(steps, writer.choice((5, 9, 13, 13, 17, 29))), 1):
        yield history
        use = {"type": "tool_use", "id": f"toolu_{writer.identifier()}", "name": step.tool, "input": step.arguments}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": step.result}
        history = [*history, said("assistant", step.remark, use), said("user", result)]
        if turn == _COMPACTED_AFTER:
            history = [said("user", request, _SUMMARY)]


def demo_logs() -> dict[str, bytes]:
    logs = {}
    for application in (coding_agent, support_triage, order_assistant, korean_helpdesk, stock_report):
        name = application.__name__
        records = exchanges(application(Writer(name)), name)
        logs[f"{name}.jsonl.zst"] = json_lines(record | {"tags": ["synthetic"]} for record in records)
    return logs
