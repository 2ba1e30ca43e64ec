"""Block text is kept in compressed pages. This module reads them, and `packing` fills them."""

from collections import deque
from collections.abc import Callable, Container
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from cachewhy import zstd

_OPEN_BYTES = 64 << 20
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


def unpack(data: bytes) -> dict[int, bytes]:
    return _decode(zstd.decompress(data))


def trimmed(page: Page) -> Page:
    """The page with no text but that of its `block_ids`."""
    if page.is_whole:
        return page
    keep = set(page.block_ids)
    return page_of({block_id: payload for block_id, payload in unpack(page.data).items() if block_id in keep})


def role_and_body(payload: bytes) -> tuple[str, bytes]:
    role, _, body = payload.partition(b"\0")
    return role.decode(), body


def page_of(payloads: dict[int, bytes]) -> Page:
    data = zstd.compress(msgspec.msgpack.encode(payloads), 1)
    return Page(xxh3_64_intdigest(data), list(payloads), data)
