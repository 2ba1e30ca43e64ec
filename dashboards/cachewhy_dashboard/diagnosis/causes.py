"""The words for causes and kinds of change."""

from cachewhy.causes import CAUSES
from cachewhy.causes.prefix_changed import WHAT

__all__ = ["CAUSES", "WHAT"]
