"""An agent of the OpenAI Agents SDK whose only breakpoint is the automatic one, after the question."""

import shop
from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_client
from openai import AsyncOpenAI

from cachewhy_recorder import async_recording_client

set_default_openai_client(AsyncOpenAI(http_client=async_recording_client("recorded/")))
if shop.IS_FIXED:
    part = {"type": "input_text", "text": shop.INSTRUCTIONS, "prompt_cache_breakpoint": {"mode": "explicit"}}
    opening = [{"role": "developer", "content": [part]}]
    instructions, settings = None, ModelSettings(prompt_cache_options={"mode": "explicit"})
else:
    opening = []
    instructions, settings = shop.INSTRUCTIONS, ModelSettings()

tools = [function_tool(shop.find_order)]
agent = Agent("support", instructions=instructions, model="gpt-6.1-sol", tools=tools, model_settings=settings)
for _, question in shop.visits():
    Runner.run_sync(agent, [*opening, {"role": "user", "content": question}])
