"""Seeded prose, tools and request bodies for synthetic traffic."""

import json
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from cachewhy_samples.provider import Json

START = datetime(2026, 12, 1, 8, tzinfo=UTC).timestamp()
CLAUDE = "claude-sonnet-4-6"

_ACTIONS = """acknowledge assign attach audit cancel close compare confirm document double-check explain forward
group highlight inspect link log mention prioritise reopen replace restate review summarise tag trace""".split()
_THINGS = """address attachment bundle carrier charge complaint credit deadline delivery deposit discount dispute
estimate exchange invoice label ledger listing manifest note pallet payout permit plan quote rebate renewal
reservation return sample serial shipment statement subscription supplier survey transfer voucher warranty""".split()
_QUALITIES = """blocked bulk cancelled damaged delayed disputed earlier expired foreign fragile incomplete late
matching oldest overdue paid priority recurring seasonal shared unpaid unread unverified weekly""".split()
_SENTENCES = (
    "{A} the {q} {t} as soon as its {u} is {r}.",
    "Do not {a} any {t} whose {u} is {q} or {r}.",
    "For a {q} {t}, first {a} the {u}, then {b} it.",
    "Where the {t} and the {u} disagree, {a} the {q} one.",
    "{A} each {q} {t} within {n} days, and {b} the {u}.",
)
_KOREAN_TOPICS = "배송 환불 결제 주문 회원 쿠폰 교환 재고 영수증 포인트 예약 상품 문의 계정 보증".split()
_KOREAN_MANNERS = "정확하게 간단하게 공손하게 빠짐없이 순서대로 차분하게 구체적으로".split()
_KOREAN_ACTIONS = "안내합니다 확인합니다 설명합니다 기록합니다 요약합니다 전달합니다".split()


class Writer(random.Random):
    def sentence(self) -> str:
        (a, b), (t, u), (q, r) = (self.sample(words, 2) for words in (_ACTIONS, _THINGS, _QUALITIES))
        return self.choice(_SENTENCES).format(A=a.capitalize(), a=a, b=b, t=t, u=u, q=q, r=r, n=self.randint(2, 60))

    def prose(self, tokens: int) -> str:
        sentences = [self.sentence() for _ in range(max(1, tokens // 16))]
        return "\n".join(" ".join(sentences[start : start + 2]) for start in range(0, len(sentences), 2))

    def korean(self, tokens: int) -> str:
        def line() -> str:
            first, second, third = self.sample(_KOREAN_TOPICS, 3)
            manner, action = self.choice(_KOREAN_MANNERS), self.choice(_KOREAN_ACTIONS)
            return f"- {first} 및 {second} 관련 질문에는 {third} 정책을 {manner} {action}."

        return "\n".join(line() for _ in range(max(1, tokens // 28)))

    def identifier(self) -> str:
        return f"{self.getrandbits(64):016x}"

    def tools(self, count: int) -> list[Json]:
        def schema() -> Json:
            fields = {name: {"type": "string", "description": self.sentence()} for name in self.sample(_THINGS, 3)}
            return {"type": "object", "properties": fields}

        names = [f"{self.choice(('get', 'find', 'update'))}_{thing}" for thing in self.sample(_THINGS, count)]
        return [{"name": name, "description": self.prose(64), "input_schema": schema()} for name in names]

    def times(self, hours: float, shortest: float, longest: float, start: float = START) -> Iterator[float]:
        at = start
        while (at := at + self.uniform(shortest, longest)) < start + 3600 * hours:
            yield round(at, 3)


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def cached(block: Json | str, lifetime: str | None = None) -> Json:
    marker = {"type": "ephemeral"} | ({"ttl": lifetime} if lifetime else {})
    return (text(block) if isinstance(block, str) else block) | {"cache_control": marker}


def said(role: str, *blocks: Json | str) -> Json:
    return {"role": role, "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def claude(system: list[Json], messages: list[Json], **more: object) -> Json:
    return {"model": CLAUDE, "max_tokens": 1024, "system": system, "messages": messages, **more}


def chat(model: str, system: str | list[Json], question: str, **more: object) -> Json:
    return {
        "model": model,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": question}],
        **more,
    }


def clock(at: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)


def json_lines(records: Iterable[Json]) -> bytes:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def write_log(path: Path, records: Iterable[Json]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(json_lines([record]) for record in records)
    return path
