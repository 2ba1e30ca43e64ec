"""What the diagnosis says of one call."""

import msgspec


class Verdict(msgspec.Struct, gc=False):
    """Each field is a stored column. Plans read back those up to `detail`, in this order."""

    cause: str
    thread_id: int = 0  # equal for the turns of one conversation, whether or not the log names it
    added_blocks: int | None = None  # since the previous turn; None for a call that continues no conversation
    passing_blocks: int | None = None  # those at the previous turn's end that this one does not repeat
    repeated_tokens: int = 0  # sent before, whether they were read or not
    lost_tokens: int | None = None
    idle_seconds: float | None = None  # since the prefix was last used
    is_expected: bool = False  # compaction or pre-warming: evidence of no fault
    shared_blocks: int | None = None  # the leading blocks that equal the reference's
    change: str | None = None
    detail: str | None = None
    reference_request_id: str | None = None
    is_in_head: bool = False  # the loss comes from the tools, instructions, model or scope
    path: str | None = None
    was: str | None = None
    now: str | None = None
    char_offset: int | None = None
    caret: int | None = None
    token_index: int | None = None
    predicted_read_tokens: int = 0
    is_read_unexplained: bool = False
    hit_blocks: int = 0  # where the logged read ended
    unread_tokens: int | None = None
    expires_at: float | None = None
    marking: str | None = None  # where its breakpoints are, in words that stay the same from turn to turn
    lead_id: int = 0  # equal for prompts that open with the same cacheable text, and so can share an entry
