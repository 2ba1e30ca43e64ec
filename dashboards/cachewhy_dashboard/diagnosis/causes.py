"""The words for causes and kinds of change."""

from cachewhy.analysis.findings import CAUSES
from cachewhy.analysis.findings.prefix_changed import WHAT

__all__ = ["CAUSES", "WHAT"]
