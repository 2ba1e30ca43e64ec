"""Calls through LiteLLM that inject a marker on the question, or whose tools come in a changing order."""

import random

import litellm
import shop

names = ["find_order", "find_invoice", "refund", "reship", "cancel", "escalate"]
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": name, "description": name, "parameters": schema}} for name in names]
on_instructions, on_question = {"location": "message", "index": 0}, {"location": "message", "index": -1}

for number, (_, question) in enumerate(shop.visits()):
    if shop.FAULT == "tool-order":
        random.Random(number).shuffle(tools)
    is_on_question = shop.FAULT == "marker-on-question" and not shop.IS_FIXED
    litellm.completion(
        f"anthropic/{shop.CLAUDE}",
        [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": question}],
        tools=sorted(tools, key=lambda tool: tool["function"]["name"]) if shop.IS_FIXED else tools,
        cache_control_injection_points=[on_question if is_on_question else on_instructions],
    )
