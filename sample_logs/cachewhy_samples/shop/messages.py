"""What the shop's customers and its warehouse send."""

from random import Random

from cachewhy_samples.shop.catalogue import ITEMS

_TICKETS = (
    "Order {order} was due on Monday and the tracking has not moved since it left Leeds. Where is my {name}?",
    "The {name} from order {order} arrived with the box crushed. I have photos. Can you send another one?",
    "I sent back the {name} two weeks ago (order {order}) and still have no refund. This is my second message.",
    "My card was charged twice for order {order}. Please refund one of the payments.",
    "I have just placed order {order} with my old address. Can you change it before it ships?",
    "Will the {name} be back in stock before Christmas? The page has said sold out for a week.",
    "I have used my {name} for eight months and it is already coming apart. Is that covered? Order {order}.",
    "We leave for Norway on Saturday and order {order} has not shipped yet. Will the {name} get here in time?",
    "The voucher from your newsletter was not applied to order {order}. Could you take it off afterwards?",
    "Mijn bestelling {order} staat op bezorgd, maar ik heb niets ontvangen. Het gaat om de {name}.",
    "The link to reset my password never arrives, so I cannot get at the invoice for order {order}.",
)
_ORDER_QUESTIONS = (
    "Where is order {order}?",
    "Please cancel the {name} in order {order} and keep the rest.",
    "Can order {order} go to a pickup point instead? I am away until Friday.",
    "I would like to return the {name} from order {order}. How do I get a label?",
    "Could you send me the invoice for order {order}?",
    "Has the refund for order {order} been paid yet?",
)
_KOREAN_QUESTIONS = (
    "주문 {order}의 배송 조회가 일주일째 그대로입니다. 언제 받을 수 있나요?",
    "{korean} 상품을 교환하고 싶은데 배송비는 누가 부담하나요?",
    "개인통관고유부호를 잘못 입력했어요. 주문 번호는 {order}입니다.",
    "주문 {order}을 취소하면 사용한 쿠폰은 돌려받을 수 있나요?",
    "{korean} 상품의 반품 기간이 어떻게 되나요?",
)


def ticket(chance: Random) -> str:
    return _filled(_TICKETS, chance)


def order_question(chance: Random) -> str:
    return _filled(_ORDER_QUESTIONS, chance)


def korean_question(chance: Random) -> str:
    return _filled(_KOREAN_QUESTIONS, chance)


def stock_movements(chance: Random) -> str:
    moved = sorted(chance.sample(ITEMS, 8))
    return "\n".join(f"{item.sku}: picked {chance.randint(1, 9)}, left {chance.randint(0, 90)}" for item in moved)


def _filled(forms: tuple[str, ...], chance: Random) -> str:
    item = chance.choice(ITEMS)
    return chance.choice(forms).format(
        order=chance.randint(410_000, 419_999), name=item.name, korean=f"{item.range} {item.korean_kind}"
    )
