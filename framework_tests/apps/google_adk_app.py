"""A Google ADK agent on Claude that caches nothing."""

import asyncio

import shop
from anthropic import AsyncAnthropic
from google.adk.agents import LlmAgent
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.apps import App
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner

from cachewhy_recorder import async_recording_client


async def main():
    model = AnthropicLlm(model=shop.CLAUDE, client=AsyncAnthropic(http_client=async_recording_client("recorded/")))
    agent = LlmAgent(name="support", model=model, static_instruction=shop.INSTRUCTIONS)
    caching = ContextCacheConfig() if shop.IS_FIXED else None
    runner = InMemoryRunner(app=App(name="shop", root_agent=agent, context_cache_config=caching))
    for conversation, question in shop.visits():
        await runner.run_debug(question, session_id=str(conversation), quiet=True)


asyncio.run(main())
