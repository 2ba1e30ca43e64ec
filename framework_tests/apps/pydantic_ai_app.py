"""A Pydantic AI agent that caches nothing, or whose five-minute cache expires between questions."""

import shop
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.providers.anthropic import AnthropicProvider

from cachewhy_recorder import async_recording_client

if shop.FAULT == "no-marker":
    settings = AnthropicModelSettings(anthropic_cache_instructions=True) if shop.IS_FIXED else {}
elif shop.IS_FIXED:
    settings = AnthropicModelSettings(anthropic_cache_instructions="1h")
else:
    settings = AnthropicModelSettings(anthropic_cache_instructions=True)

model = AnthropicModel(shop.CLAUDE, provider=AnthropicProvider(http_client=async_recording_client("recorded/")))
agent = Agent(model, instructions=shop.INSTRUCTIONS, tools=[shop.find_order], model_settings=settings)
for _, question in shop.visits():
    agent.run_sync(question)
