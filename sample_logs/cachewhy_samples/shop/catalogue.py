"""The shop's products, and the ways in which its prompts list them."""

from itertools import product
from random import Random
from typing import NamedTuple

# Name, Korean name, lowest price in euros, years of warranty, and the forms that it comes in
_KINDS = (
    ("tent", "텐트", 180, 3, ("1 person", "2 person", "3 person", "4 person")),
    ("sleeping bag", "침낭", 90, 3, ("summer", "three season", "winter")),
    ("sleeping mat", "매트", 45, 2, ("regular", "wide")),
    ("backpack", "배낭", 70, 5, ("22 l", "35 l", "50 l", "65 l")),
    ("rain jacket", "방수 재킷", 110, 2, ("S", "M", "L", "XL")),
    ("hiking boots", "등산화", 120, 2, ("size 38", "size 40", "size 42", "size 44", "size 46")),
    ("gas stove", "버너", 35, 2, ("single", "twin")),
    ("head torch", "헤드랜턴", 25, 2, ("300 lm", "600 lm")),
    ("cycle helmet", "자전거 헬멧", 55, 2, ("S", "M", "L")),
    ("pannier", "패니어", 50, 5, ("front", "rear")),
)
_RANGES = ("Fell", "Tarn", "Ridge", "Heather", "Gale", "Summit", "Beacon", "Moor", "Crag", "Harbour")


class Item(NamedTuple):
    sku: str
    range: str
    kind: str
    korean_kind: str
    form: str
    euros: int
    warranty_years: int
    return_days: int
    bay: str
    reorder_at: int
    lead_days: int

    @property
    def name(self) -> str:
        return f"{self.range} {self.kind}"

    def for_support(self) -> str:
        return (
            f"- {self.sku}: {self.name}, {self.form}, EUR {self.euros}.95, returns within {self.return_days} days, "
            f"{self.warranty_years}-year warranty"
        )

    def in_korean(self) -> str:
        won = self.euros * 1500
        return f"- {self.sku}: {self.range} {self.korean_kind} ({self.form}), {won:,}원, 반품 {self.return_days}일"

    def for_warehouse(self) -> str:
        return (
            f"- {self.sku}: {self.name}, {self.form}, bay {self.bay}, reorder at {self.reorder_at} units, "
            f"cases of {4 if self.euros > 100 else 12}, lead time {self.lead_days} days"
        )


def _items() -> list[Item]:
    chance = Random("catalogue")
    items: list[Item] = []
    for (tier, range_name), (kind, korean, euros, years, forms) in product(enumerate(_RANGES), _KINDS):
        return_days, lead_days = 60 if years > 2 else 30, chance.choice((5, 10, 15, 30))
        for step, form in enumerate(forms):
            sku, price = f"LF-{1000 + len(items)}", euros + 9 * tier + 4 * step
            bay, reorder_at = f"{'ABCDEFGHJK'[tier]}{chance.randint(1, 40):02}", 5 * chance.randint(2, 12)
            items.append(
                Item(sku, range_name, kind, korean, form, price, years, return_days, bay, reorder_at, lead_days)
            )
    return items


ITEMS = _items()
