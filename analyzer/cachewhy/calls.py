"""The records that every log format is read into."""

import msgspec

# Bits of `Call.flags`. The SQL views test them by value, so the values are part of the stored format.
CONTRADICTORY = 1  # the logged counts do not add up
MULTI_PASS = 2  # server tools or compaction: the counts cover several model passes
PREWARM = 4  # sent only to write the cache
COMPACTED = 8  # the first call after the history was summarised
SERVER_STATE = 16  # part of the prompt is held by the provider
TRUNCATED = 32  # the logger cut or redacted the body
REMAPPED = 64  # the logger rebuilt the body, so key order and markers may be its own
ESTIMATED_WRITES = 128  # worked out from a cost, as the log has no count of them
REGIONAL = 256  # served in a fixed region, at a higher price
EXPLICIT_ONLY = 512  # the request turned the provider's own breakpoint off
UNTIMED_GAP = 1024  # the time is that of a copy, so gaps before it mean nothing
TOP_LEVEL_MARKER = 2048  # the request asked the provider to mark its last block
STRAY_TIME = 4096  # far from all other calls, so it must move no period, start or pace: see analysis/strays.py
IMPOSSIBLE_OUTPUT = 8192  # the logged output count was far too large, and is left out
OWN_ID = 16384  # the id is the log's own, which names a call only together with its time
BODY_TOO_SMALL = 32768  # with TRUNCATED: the body held far less than was counted, so the call has no prompt
ESTIMATED_PRICE = 65536  # the log does not show the lifetime of the writes, or whether a declined attempt was billed

# What a record shows about whether its input count holds the cached tokens.
INCLUDES, EXCLUDES, UNCLEAR = "includes", "excludes", "unclear"

TAG_SEPARATOR = "\x1f"


class Prompt(msgspec.Struct, gc=False):
    """A request body as blocks: each tool, each part of the instructions and each part of a message."""

    dialect: str  # the API, which names the paths in the body
    blocks: bytes  # their ids; this and `layout` are packed as prompts/layout.py describes
    layout: bytes
    tool_blocks: int
    head_blocks: int  # tools and instructions: what comes before the conversation
    retention: str | None  # the cache lifetime that the request as a whole asks for
    # Hashes, each of:
    wording: int  # the instructions, without digits
    variant: int  # the head, exactly
    opening: int  # the head and the first message: one value per conversation
    cached_prefix: int  # up to the last marker, or the whole prompt
    last_block: int


class Call(msgspec.Struct, gc=False):
    """One successful model call. A count that the log does not give is None."""

    prompt_tokens: int  # uncached + read + written
    read_tokens: int | None = None
    write_tokens: int | None = None
    long_write_tokens: int | None = None
    output_tokens: int | None = None
    tier: str | None = None
    flags: int = 0
    request_id: str | None = None
    started_at: float | None = None  # seconds since 1970
    duration_ms: float | None = None
    first_token_ms: float | None = None
    provider: str | None = None
    model: str | None = None
    billed_usd: float | None = None
    web_searches: int | None = None
    other_passes: str | None = None  # JSON: passes of this call that ran on another model
    diagnostic: str | None = None  # the provider's own word on a miss
    label: str | None = None  # the log's own name for the template
    conversation: str | None = None
    scope: str | None = None
    cache_key: str | None = None  # the request's own key, with which `scope` ends
    route: str | None = None  # the deployment or host that served it, which may or may not have a cache of its own
    settings: str | None = None  # JSON object of the request's parameters that differ from their default
    tool_calls: int | None = None  # in the response; for logs without bodies, which hide how wide the next turn is
    api_key: str | None = None
    service: str | None = None
    team: str | None = None
    end_user: str | None = None
    project: str | None = None
    agent: str | None = None
    client: str | None = None
    client_version: str | None = None
    tags: str | None = None
    # Only for the format's `combine`: the key that other records know this call by, what it shows about its input
    # count, and the library that counted it.
    link: str | None = None
    convention: str | None = None
    counted_by: str | None = None
    source_line: int = 0
    prompt: Prompt | None = None


class Bucket(msgspec.Struct, gc=False):
    """One row of an aggregate usage export."""

    started_at: float
    ended_at: float
    provider: str
    model: str | None
    requests: int | None
    prompt_tokens: int
    read_tokens: int | None
    write_tokens: int | None
    long_write_tokens: int | None
    output_tokens: int | None
    tier: str | None = None
    flags: int = 0
    web_searches: int | None = None
    context_tokens: int = 0  # a prompt size within the row's price band
    api_key: str | None = None
    scope: str | None = None
    service: str | None = None
    labels: str | None = None  # a hash of whatever else a table is grouped by
    source_line: int = 0
