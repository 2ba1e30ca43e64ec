"""Names a discovered template after the first sentence that is its own."""

import re
from collections import Counter
from functools import lru_cache

from cachewhy.prompts.layout import block_ids
from cachewhy.prompts.pages import Texts, role_and_body
from cachewhy.prompts.sketch import Sketch, fingerprints, wording
from cachewhy.templates.clusters import Cluster

FREE_FORM = "Requests with no fixed instructions"
_NAME_LENGTH, _LEAST_LENGTH = 56, 16
_VALUE = re.compile(r"\d[-:/]\d|\d{4}|[0-9a-f]{8}")
_SENTENCE = re.compile(r"[^\w\n.?!。]*\w[^\n.?!。]*")
_SEARCHED_CHARACTERS = 40_000


def name_for(template: Cluster, sketches: list[Sketch], templates_with: Counter[int], texts: Texts) -> str | None:
    """`sketches` are of a few of the template's wordings. What differs between them is a slot, and no name."""
    if not template.phrases:
        return FREE_FORM
    bodies = [role_and_body(payload) for block in block_ids(sketches[0].blocks) if (payload := texts(block))]
    text = "\n".join(body.decode(errors="replace") for role, body in bodies if role != "tool")
    sentences = (found[0] for found in _SENTENCE.finditer(text, 0, _SEARCHED_CHARACTERS))
    fixed = template.phrase_set.intersection(*(block_ids(sketch.phrases) for sketch in sketches))
    best, best_rank = None, None
    for sentence in sentences:
        phrase, holds_a_value = _examined(sentence)
        is_fixed = (phrase in fixed or not template.has_instructions) and not holds_a_value
        rank = (not is_fixed, len(sentence) < _LEAST_LENGTH or ": " in sentence, max(1, templates_with[phrase]))
        if best_rank is None or rank < best_rank:
            best, best_rank = sentence, rank
        if rank == (False, False, 1):
            break
    return _shortened(" ".join(best.strip("#*-=> \t.").split())) if best else None


@lru_cache(4096)  # templates often open with the same sentences
def _examined(sentence: str) -> tuple[int, bool]:
    (phrase,) = block_ids(fingerprints([wording(sentence.encode()).strip()]))
    return phrase, bool(_VALUE.search(sentence))


def _shortened(sentence: str) -> str:
    if len(sentence) <= _NAME_LENGTH:
        return sentence
    return (sentence[:_NAME_LENGTH].rpartition(" ")[0] or sentence[:_NAME_LENGTH]).rstrip(",;:") + "…"
