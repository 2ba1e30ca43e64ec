"""Finds the tags and headings with which prompts introduce inserted text, such as `<tenant>` or `Examples:`."""

import re

from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.prompts.sketch import Sketch, sketch, weight, wording
from cachewhy.templates.clusters import OWN_BYTES, Cluster

_INSERTED = (
    "(tenant|client|customer|company|organi[sz]ation|merchant|brand|account|user|profile|memory|memories"
    "|context|document|doc|passage|source|excerpt|example|knowledge|result)s?"
)
_TAG = rf"<(?:[a-z]+[_-])?{_INSERTED}(?:[_-][a-z]+)?(?: [^<>\n]*)?>"
_FIELD = rf"^[*\[]*(?:\w+ ){{0,5}}{_INSERTED}(?: \w+){{0,2}}[:\]]"
_HEADING = rf"^#+ (?:\w+ ){{0,3}}{_INSERTED}(?: \w+)?$"
LABEL = re.compile("|".join((_TAG, _FIELD, _HEADING)), re.IGNORECASE | re.MULTILINE)
_FOLLOWING_CHARACTERS = 1000


def slot_labels(one: Cluster, fixed: frozenset[int], texts: Texts) -> set[str]:
    """The words of the labels that stand where the cluster's own text begins."""
    if not one.examples:
        return set()
    text, own = text_of(one.examples[0], texts), one.phrase_set - fixed

    def own_bytes(part: str) -> int:
        return weight(own.intersection(block_ids(sketch(wording(part.encode())))))

    found, before, read_to = set(), 0, 0
    for label in LABEL.finditer(text):
        before, read_to = before + own_bytes(text[read_to : label.start()]), label.start()
        if before >= OWN_BYTES:
            break
        if own_bytes(text[read_to : read_to + _FOLLOWING_CHARACTERS]) >= OWN_BYTES:
            found.add(label[label.lastindex or 0].lower())
    return found


def text_of(example: Sketch, texts: Texts) -> str:
    """The text of an example's instructions, as far as it is at hand."""
    bodies = [role_and_body(payload) for block in block_ids(example.blocks) if (payload := texts(block))]
    return "\n".join(body.decode(errors="replace") for role, body in bodies if role != "tool")
