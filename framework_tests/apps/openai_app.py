"""Calls with the OpenAI SDK, to a model that caches by itself, whose prompt opens with a clock."""

import shop
from openai import OpenAI

from cachewhy_recorder import recording_client

client = OpenAI(http_client=recording_client("recorded/"))
for _, question in shop.visits():
    if shop.IS_FIXED:
        system, user = shop.INSTRUCTIONS, f"{shop.now()}\n{question}"
    else:
        system, user = f"{shop.now()}\n{shop.INSTRUCTIONS}", question
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    client.chat.completions.create(model="gpt-4.1", messages=messages)
