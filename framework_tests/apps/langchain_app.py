"""A LangChain agent with a clock in its system prompt."""

from collections import defaultdict

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage


@dynamic_prompt
def system_prompt(request):
    return shop.INSTRUCTIONS if shop.IS_FIXED else f"{shop.INSTRUCTIONS}\n{shop.now()}"


middleware = [system_prompt, AnthropicPromptCachingMiddleware()]
agent = create_agent(ChatAnthropic(model=shop.CLAUDE, max_tokens=1024), [shop.find_order], middleware=middleware)
histories = defaultdict(list)
for conversation, question in shop.visits():
    message = HumanMessage(f"{shop.now()}\n{question}" if shop.IS_FIXED else question)
    histories[conversation] = agent.invoke({"messages": [*histories[conversation], message]})["messages"]
