"""Restores a marker that a tracer dropped, where the counts show none but that on the last message.

For a body without markers, the model of the cache also assumes one at the end of the instructions. That would hide a
common fault: a single marker on the question, which writes the whole prompt and leaves nothing for the next call.
"""

from typing import Any

from cachewhy.calls import Call

_TRAILING_TOKENS = 16  # the provider's own, after the last block


class DroppedMarkers:
    """Follows the calls of one file, in which a model and its tools stand for an application."""

    def __init__(self) -> None:
        self._marks_instructions: set[int] = set()

    def restore(self, body: dict[str, Any], attributes: dict[str, Any], call: Call) -> None:
        instructions, read, write = attributes.get("gen_ai.system_instructions"), call.read_tokens, call.write_tokens
        if not (read or write) or "claude" not in (call.model or "") or not isinstance(instructions, str):
            return
        if "cache_control" in instructions or "pydantic_ai.cache.applied_breakpoints" in attributes:
            return
        application = hash((call.model, str(attributes.get("gen_ai.tool.definitions"))))
        if read and len(body["messages"]) == 1:  # an opening turn can only have read the instructions
            self._marks_instructions.add(application)
        is_all_cached = call.prompt_tokens - (read or 0) - (write or 0) <= _TRAILING_TOKENS
        last_part = (body["messages"][-1].get("parts") or [None])[-1]
        if is_all_cached and application not in self._marks_instructions and isinstance(last_part, dict):
            last_part.setdefault(
                "cache_control", {"type": "ephemeral", "ttl": "1h" if call.long_write_tokens else "5m"}
            )
