"""Calls with the Anthropic SDK whose top-level marker lands on the question."""

import shop
from anthropic import Anthropic

from cachewhy_recorder import recording_client

if shop.IS_FIXED:
    caching = {"system": [{"type": "text", "text": shop.INSTRUCTIONS, "cache_control": {"type": "ephemeral"}}]}
else:
    caching = {"system": shop.INSTRUCTIONS, "cache_control": {"type": "ephemeral"}}

client = Anthropic(http_client=recording_client("recorded/"))
for _, question in shop.visits():
    messages = [{"role": "user", "content": question}]
    client.messages.create(model=shop.CLAUDE, max_tokens=1024, messages=messages, **caching)
