"""A working day of five applications with filler text, at any length, for tests and benchmarks."""

from collections.abc import Iterator

from cachewhy_samples.provider import Sent
from cachewhy_samples.writing import START, Writer, cached, chat, claude, clock, said

HOURS = 8
DEPLOYED_AT = START + 3 * 3600


def coding_agent(writer: Writer, hours: float = HOURS) -> Iterator[Sent]:
    """Healthy: each turn appends, and reads all that the turn before it cached."""
    tools = writer.tools(14)
    system = [cached("You are a coding agent for the storefront.\n" + writer.prose(2400), "1h")]
    for at in writer.times(hours, 900, 2400):
        messages = [said("user", writer.prose(100))]
        session = {"service": "dev-tools", "conversation": writer.identifier()}
        for _ in range(writer.randint(8, 30)):
            yield Sent(at, claude(system, messages, tools=tools, cache_control={"type": "ephemeral"}), session)
            use = {
                "type": "tool_use",
                "id": f"toolu_{writer.identifier()}",
                "name": writer.choice(tools)["name"],
                "input": {},
            }
            result = {
                "type": "tool_result",
                "tool_use_id": use["id"],
                "content": writer.prose(writer.choice((80, 300, 900))),
            }
            messages = [*messages, said("assistant", writer.sentence(), use), said("user", result)]
            at += writer.uniform(8, 45)


def support_triage(
    writer: Writer, hours: float = HOURS, broken_from: float = DEPLOYED_AT, broken_until: float = float("inf")
) -> Iterator[Sent]:
    """Healthy until a deploy puts the current time into the system prompt."""
    head, tail = "You triage support tickets for the shop.\n" + writer.prose(280), writer.prose(9000)
    for at in writer.times(hours, 10, 70):
        line = f"Current time: {clock(at)}\n" if broken_from <= at < broken_until else ""
        yield Sent(
            at, claude([cached(f"{head}\n{line}{tail}")], [said("user", writer.prose(50))]), {"service": "support"}
        )


def order_assistant(writer: Writer, hours: float = HOURS) -> Iterator[Sent]:
    """The tools come out of a set, in another order each time."""
    tools, system = writer.tools(12), [cached("You look up and change customers' orders.\n" + writer.prose(1500))]
    for at in writer.times(hours, 40, 160):
        body = claude(system, [said("user", writer.prose(40))], tools=writer.sample(tools, len(tools)))
        yield Sent(at, body, {"service": "storefront"})


def korean_helpdesk(writer: Writer, hours: float = HOURS) -> Iterator[Sent]:
    """The date and the user's name sit inside the first 1,024 tokens, so OpenAI never finds a prefix."""
    head, tail = "당신은 온라인 쇼핑몰의 고객 상담 도우미입니다 🛍️\n" + writer.korean(300), writer.korean(3000)
    for at in writer.times(hours, 61, 200):
        today = f"\n오늘: {clock(at, '%Y년 %m월 %d일 %H:%M')}\n고객 이름: 고객{writer.randint(100, 999)}\n"
        body = chat("gpt-4o", head + today + tail, writer.korean(30), prompt_cache_retention="in_memory")
        yield Sent(at, body, {"service": "storefront-kr"})


def stock_report(writer: Writer, hours: float = HOURS) -> Iterator[Sent]:
    """Runs every quarter of an hour, with a cache that lasts five minutes."""
    system = [cached("You write the stock report for the warehouse team.\n" + writer.prose(12_000))]
    for at in writer.times(hours, 890, 910):
        yield Sent(at, claude(system, [said("user", writer.prose(200))]), {"service": "warehouse"})


APPLICATIONS = (coding_agent, support_triage, order_assistant, korean_helpdesk, stock_report)
