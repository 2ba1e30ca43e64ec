"""Block text, packed into compressed pages.

A broken prefix makes a near-copy of a large block on every request. Blocks that open or end alike are
packed side by side. There the compressor stores little but their differences, and one template's text is in few pages.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy import zstd

PAGE_BYTES = 1 << 18
_OPEN_BYTES = 64 << 20
_LONG_BYTES, _END_BYTES = 1024, 64
_SORTED_BYTES = 24 << 20  # less would part near-copies where many templates interleave
# Each pattern opens with one rare character of a key's prefix and looks back for the rest, for a quick search.
_DASHED_KEY = re.compile(rb"-(?<=[kixbp]-)(?:(?<=sk-)|(?:(?<=xai-)|(?<=pplx-)|(?<=xox[bp]-))(?=[\w-]*[A-Z]))[\w-]{20,}")
_UNDERSCORED_KEY = re.compile(
    rb"_(?<=[pousfk8et]_)(?=[A-Za-z0-9]{20})(?:(?<=gh[pous]_)|(?<=hf_)|(?<=r8_)|(?<=gsk_)|(?<=k_live_)|(?<=b_pat_))\w+"
)
_GOOGLE_KEY = re.compile(rb"z(?<=AIz)a[\w-]{30,}")
_GOOGLE_TOKEN = re.compile(rb"9(?<=ya29)\.[\w.-]{20,}")
_JWT = re.compile(rb"J(?<=eyJ)[\w.-]{30,}")
_BEARER_TOKEN = re.compile(rb"(Bearer )([\w.~+/=-]{16,})")
_LOWER_CASE_BEARER_TOKEN = re.compile(rb"(bearer )(?=[\w.~+/=-]{0,64}\d)([\w.~+/=-]{16,})")  # prose has no digit there
# What stands before "sk" in a word such as "task-", as against an escape such as \n, %20 or a terminal's colour.
_ENDS_A_WORD = re.compile(rb"[A-Za-z0-9]\Z")
_ENDS_AN_ESCAPE = re.compile(rb"(\\[a-z]|(%|%25|=|\\x|\\u00)[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\[[\d;]*m)\Z")
_SURELY_A_KEY = (b"-ant-", b"-proj-", b"-svcacct-", b"-or-v1-")
_decode = msgspec.msgpack.Decoder(dict[int, bytes]).decode

# A block's payload by id: its role, a NUL, then its text or compact JSON. None where no text is kept.
Texts = Callable[[int], bytes | None]


class Page(NamedTuple):
    page_id: int
    block_ids: list[int]
    data: bytes
    is_whole: bool = True  # False where `data` holds other blocks too


class OpenPages(dict[int, bytes | None]):
    """Payloads by block id. It opens a page when it lacks one, and forgets the oldest when they take too much room."""

    def __init__(self, page_with: Callable[[int], bytes | None], wanted: Container[int] | None = None) -> None:
        """`page_with` gives the data of a block's page. Of a page's other blocks, only the `wanted` are kept."""
        self._page_with, self._wanted = page_with, wanted
        self._opened: deque[tuple[list[int], int]] = deque()  # each page's ids and size
        self._size = 0

    def __missing__(self, block_id: int) -> bytes | None:
        if (data := self._page_with(block_id)) is None:
            return None
        while self._size > _OPEN_BYTES:
            ids, size = self._opened.popleft()
            self._size -= size
            for one in ids:
                self.pop(one, None)
        payloads = unpack(data)
        found = payloads[block_id]
        if self._wanted is not None:
            payloads = {one: payload for one, payload in payloads.items() if one in self._wanted}
        self.update(payloads)
        self._opened.append((list(payloads), size := sum(map(len, payloads.values()))))
        self._size += size
        return found


def pack(payloads: Mapping[int, bytes]) -> Iterator[Page]:
    """`payloads` are in the order of the log. Sorting only stretches of it keeps a period's text in few pages."""
    for stretch in _runs(payloads.items(), _SORTED_BYTES):
        for blocks in _runs(_alike_together(stretch), PAGE_BYTES):
            yield _page({block_id: without_keys(payload) for block_id, payload in blocks})


def _alike_together(blocks: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """In order of start, end and length. A start or an end counts only if another long block has it too."""
    long = [block for block in blocks if len(block[1]) >= _LONG_BYTES]
    short = [block for block in blocks if len(block[1]) < _LONG_BYTES]
    holders = Counter(end for _, text in long for end in (text[:_END_BYTES], text[-_END_BYTES:]))

    def likeness(block: tuple[int, bytes]) -> tuple[bytes, bytes, int]:
        start, end = block[1][:_END_BYTES], block[1][-_END_BYTES:]
        return start if holders[start] > 1 else b"", end if holders[end] > 1 else b"", len(block[1])

    return sorted(short, key=lambda block: len(block[1])) + sorted(long, key=likeness)


def _runs(blocks: Iterable[tuple[int, bytes]], least_bytes: int) -> Iterator[list[tuple[int, bytes]]]:
    run, size = [], 0
    for block in blocks:
        run.append(block)
        if (size := size + len(block[1])) >= least_bytes:
            yield run
            run, size = [], 0
    if run:
        yield run


def without_keys(payload: bytes) -> bytes:
    """The length stays, so that character offsets after a key are still exact."""
    for opening, pattern, starred in _KEY_RULES:
        if opening in payload:  # far quicker than the pattern's own search
            payload = pattern.sub(starred, payload)
    return payload


def unpack(data: bytes) -> dict[int, bytes]:
    return _decode(zstd.decompress(data))


def trimmed(page: Page) -> Page:
    """The page with no text but that of its `block_ids`."""
    if page.is_whole:
        return page
    keep = set(page.block_ids)
    return _page({block_id: payload for block_id, payload in unpack(page.data).items() if block_id in keep})


def role_and_body(payload: bytes) -> tuple[str, bytes]:
    role, _, body = payload.partition(b"\0")
    return role.decode(), body


def _page(payloads: dict[int, bytes]) -> Page:
    data = zstd.compress(msgspec.msgpack.encode(payloads), 1)
    return Page(xxh3_64_intdigest(data), list(payloads), data)


def _starred(key: re.Match[bytes]) -> bytes:
    return key[0][:1].ljust(len(key[0]), b"*")


def _starred_unless_a_word(key: re.Match[bytes]) -> bytes:
    before = key.string[max(0, key.start() - 14) : max(0, key.start() - 2)]
    is_in_a_word = _ENDS_A_WORD.search(before) and not _ENDS_AN_ESCAPE.search(before)
    may_be_a_word = key.string.endswith(b"sk", 0, key.start()) and not key[0].startswith(_SURELY_A_KEY)
    return key[0] if is_in_a_word and may_be_a_word else _starred(key)


def _starred_if_in_three_parts(token: re.Match[bytes]) -> bytes:
    """Any JSON in base64 opens as a JWT does, but only a JWT has a header, claims and a signature between dots."""
    return _starred(token) if token[0].count(b".") >= 2 else token[0]


def _starred_after_the_scheme(token: re.Match[bytes]) -> bytes:
    return token[1].ljust(len(token[0]), b"*")


_KEY_RULES = (
    (ord("_"), _UNDERSCORED_KEY, _starred),
    (ord("z"), _GOOGLE_KEY, _starred),
    (ord("9"), _GOOGLE_TOKEN, _starred),
    (ord("-"), _DASHED_KEY, _starred_unless_a_word),
    (ord("J"), _JWT, _starred_if_in_three_parts),
    (ord("B"), _BEARER_TOKEN, _starred_after_the_scheme),
    (ord("b"), _LOWER_CASE_BEARER_TOKEN, _starred_after_the_scheme),
)
