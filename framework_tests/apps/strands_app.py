"""A Strands agent that caches nothing."""

import asyncio

import shop
from strands import Agent
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel

from cachewhy_recorder import async_recording_client


async def main():
    model = AnthropicModel(
        client_args={"http_client": async_recording_client("recorded/")},
        model_id=shop.CLAUDE,
        max_tokens=1024,
        cache_config=CacheConfig(strategy="auto", messages_ttl=False) if shop.IS_FIXED else None,
    )
    for _, question in shop.visits():
        await Agent(model, system_prompt=shop.INSTRUCTIONS, callback_handler=None).invoke_async(question)


asyncio.run(main())
