"""A way to send a template's requests, as data."""

import msgspec

# A place is where a breakpoint can go. Ordered as in the prompt, a place is one of these or a slot's rank (1, 2, ...),
# which stands for the end of all the text that lasts at least as long as that slot.
OWN_BUT_LAST = -4  # the request's own breakpoints, without the last
OWN = -3  # the request's own breakpoints
NOWHERE = -2
COMMON = -1  # the end of the text that other templates open with too
FIXED = 0  # the end of the fixed text that the prompt opens with
INSTRUCTIONS = 1000  # the end of the tools and instructions, whatever they hold
PREVIOUS_TURN = 1001  # where the turn before had its breakpoint
TURN = 1002  # the last block that the next turn repeats
EVERYWHERE = 1003


class Plan(msgspec.Struct, frozen=True, omit_defaults=True):
    """The default plan changes nothing."""

    habits: tuple[str, ...] = ()  # changes of behaviour, by name
    sorts_tools: bool = False
    sorts_keys: bool = False  # of the tools' schemas
    moved: tuple[int, ...] = ()  # the ranks of the slots that go behind what outlasts them
    places: tuple[int, ...] = (OWN,)
    passing_blocks: int = 0  # at the end of a request, which the next turn does not repeat
    is_explicit: bool = False  # OpenAI's own breakpoint on the last message is turned off
    long_through: int | None = None  # breakpoints up to this place are long-lived, later ones not. None keeps them

    @property
    def cuts_text(self) -> bool:
        places = (*self.places, NOWHERE if self.long_through is None else self.long_through)
        return bool(self.moved) or any(COMMON <= place < INSTRUCTIONS for place in places)

    @property
    def keeps_markers(self) -> bool:
        return self.places == (OWN,) and not self.is_explicit and self.long_through is None

    @property
    def moves_text(self) -> bool:
        return bool(self.moved or self.sorts_tools or self.sorts_keys)


AS_LOGGED = Plan()
