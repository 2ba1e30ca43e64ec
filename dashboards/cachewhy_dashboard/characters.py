"""Prompt text in which every character can be seen."""

import re
import unicodedata

from markupsafe import Markup

from cachewhy.words import printable

_UNUSUAL = re.compile(r"[^ -~\n\t\r]")
_UNSEEN_CATEGORIES = ("Cc", "Cf", "Cn", "Co", "Zl", "Zp", "Zs")
_UNSEEN_NAMES = re.compile("VARIATION SELECTOR|FILLER$|GRAPHEME JOINER|PATTERN BLANK")
_EMOJI_GLUE = "\u200d\ufe0f"


def visible(text: str) -> Markup:
    """The text on one line. A character that draws as nothing, a box or a space is replaced by its code and name."""
    shown, done = [], 0
    for found in _UNUSUAL.finditer(text):
        character, before = found[0], text[found.start() - 1 : found.start()]
        if _is_unseen(character) and not _joins_an_emoji(character, before):
            name = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()
            shown += [printable(text[done : found.start()]), Markup('<span class="unseen">{}</span>').format(name)]
            done = found.end()
    return Markup().join([*shown, printable(text[done:])])


def _is_unseen(character: str) -> bool:
    is_named_so = bool(_UNSEEN_NAMES.search(unicodedata.name(character, "")))
    return is_named_so or unicodedata.category(character) in _UNSEEN_CATEGORIES


def _joins_an_emoji(character: str, before: str) -> bool:
    is_after_emoji = bool(before) and (before == "\ufe0f" or unicodedata.category(before) in ("So", "Sk"))
    return character in _EMOJI_GLUE and is_after_emoji
