"""What is known of one request when its cause is sought: which of its tokens were sent before, and by whom."""

import msgspec

from cachewhy.cache.model import Obstacle
from cachewhy.cache.request import LEAST_LOSS_TOKENS, Request
from cachewhy.causes.comparison import Comparison
from cachewhy.divergence.locating import Divergence


class Loss(msgspec.Struct, gc=False):
    """A cause's claim on a request."""

    tokens: int  # lost to this cause alone. The largest claim wins
    up_to_tokens: int  # how much the request would have read without it
    reference: Request | None
    shared_blocks: int
    detail: str | None = None
    divergence: Divergence | None = None
    is_expected: bool = False
    is_in_head: bool = False


class Repeat(msgspec.Struct, gc=False):
    """A prefix that an earlier request cached, and that this one sent unchanged but did not read."""

    reference: Request
    end: int
    tokens: int
    own_tokens: int  # those beyond what the request read, or missed for another reason
    obstacle: Obstacle | None  # None where the provider's rules say that it was readable
    suspects: tuple[str, ...] = ()  # then: the route or settings that differ, and were not seen to be harmless

    def loss(self, detail: str | None = None, is_expected: bool = False, is_in_head: bool = False) -> Loss:
        return Loss(self.own_tokens, self.tokens, self.reference, self.end, detail, None, is_expected, is_in_head)


ROUTE = "(route)"  # among the suspects, which are otherwise the names of settings


class Situation(msgspec.Struct, gc=False):
    request: Request
    repeats: list[Repeat]  # longest first
    covered_tokens: int  # read, or in one of the repeats
    comparison: Comparison | None  # with the reference, where more than those tokens may have been sent before

    def blocked_by(self, obstacle: Obstacle | None) -> Repeat | None:
        for repeat in self.repeats:
            if repeat.obstacle is obstacle:
                return repeat
        return None

    def unmarked_prefix(self) -> Loss | None:
        """The claim on an identical, cacheable prefix at whose end no entry was made."""
        compared, request = self.comparison, self.request
        if not compared or request.setup.rules.style == "automatic":
            return None
        tokens = compared.same_tokens if request.last_mark > compared.block else compared.lead_tokens
        if tokens < request.minimum_tokens or tokens - self.covered_tokens < LEAST_LOSS_TOKENS:
            return None
        return Loss(tokens - self.covered_tokens, tokens, compared.reference, compared.block)
