"""The faulty applications, and how to run one with its recipe from docs/frameworks.md."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from cachewhy_samples.writing import Writer

HERE = Path(__file__).resolve().parent
VISITS = 30
# Nothing else is passed on, so an application sees no real key, proxy or telemetry setting.
ENVIRONMENT = {
    "ANTHROPIC_API_KEY": "made-up",
    "OPENAI_API_KEY": "made-up",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
}


class Application(NamedTuple):
    file: str
    fault: str
    recipe: str | None  # the heading in docs/frameworks.md of the code that writes its export, to `logs`
    framework: str
    cause: str
    advice: dict[str, str]  # each step that the fix takes, with the option that both the advice and the code name
    turns: int = 1
    pause_seconds: int = 60
    calls_tools: bool = False
    uses_recorder: bool = False  # it also writes the exchange log, to `recorded`
    provider: str = "anthropic"
    is_recognised: bool = True  # its log names the framework, so the finding itself gives the advice

    @property
    def name(self):
        return f"{Path(self.file).stem.removesuffix('_app')}-{self.fault}"


APPLICATIONS = [
    Application(
        file="langchain_app.py",
        fault="clock",
        recipe="LangChain",
        framework="langchain",
        cause="prefix_changed",
        advice={"move-text": "HumanMessage"},
        turns=3,
        calls_tools=True,
    ),
    Application(
        file="pydantic_ai_app.py",
        fault="no-marker",
        recipe="Pydantic AI",
        framework="pydantic-ai",
        cause="no_breakpoint",
        advice={"mark-instructions": "anthropic_cache_instructions=True"},
        calls_tools=True,
        uses_recorder=True,
    ),
    Application(
        file="pydantic_ai_app.py",
        fault="pauses",
        recipe="Pydantic AI",
        framework="pydantic-ai",
        cause="ttl_expired",
        advice={"long-lifetime": 'anthropic_cache_instructions="1h"'},
        pause_seconds=600,
        uses_recorder=True,
    ),
    Application(
        file="openai_agents_app.py",
        fault="marker-on-question",
        recipe="OpenAI Agents SDK",
        framework="openai-agents",
        cause="breakpoint_misplaced",
        advice={
            "mark-instructions": '"prompt_cache_breakpoint": {"mode": "explicit"}',
            "explicit-mode": 'ModelSettings(prompt_cache_options={"mode": "explicit"})',
        },
        uses_recorder=True,
        provider="openai",
    ),
    Application(
        file="litellm_app.py",
        fault="marker-on-question",
        recipe="LiteLLM",
        framework="litellm",
        cause="breakpoint_misplaced",
        advice={"mark-instructions": '{"location": "message", "index": 0}'},
    ),
    Application(
        file="litellm_app.py",
        fault="tool-order",
        recipe="LiteLLM",
        framework="litellm",
        cause="prefix_changed",
        advice={"sort-tools": 'sorted(tools, key=lambda tool: tool["function"]["name"])'},
    ),
    Application(
        file="anthropic_app.py",
        fault="marker-on-question",
        recipe="OpenLLMetry",
        framework="anthropic-sdk",
        cause="breakpoint_misplaced",
        advice={"mark-instructions": '"cache_control": {"type": "ephemeral"}'},
        uses_recorder=True,
    ),
    Application(
        file="openai_app.py",
        fault="clock",
        recipe="OpenLLMetry",
        framework="openai-sdk",
        cause="prefix_changed",
        advice={"move-text": "message"},
        uses_recorder=True,
        provider="openai",
    ),
    Application(
        file="vercel_app.js",
        fault="tool-order",
        recipe="Vercel AI SDK",
        framework="vercel-ai",
        cause="prefix_changed",
        advice={"sort-tools": "toolOrder: []"},
        calls_tools=True,
    ),
    Application(
        file="vercel_app.js",
        fault="pauses",
        recipe="Vercel AI SDK",
        framework="vercel-ai",
        cause="ttl_expired",
        advice={"long-lifetime": "{ type: 'ephemeral', ttl: '1h' }"},
        pause_seconds=600,
    ),
    Application(
        file="strands_app.py",
        fault="no-marker",
        recipe=None,
        framework="strands",
        cause="no_breakpoint",
        advice={"mark-instructions": "messages_ttl=False"},
        uses_recorder=True,
    ),
    Application(
        file="google_adk_app.py",
        fault="no-marker",
        recipe=None,
        framework="google-adk",
        is_recognised=False,
        cause="no_breakpoint",
        advice={"mark-turns": "ContextCacheConfig()"},
        uses_recorder=True,
        turns=3,
    ),
]


def visits_from(application, start):
    """The same questions and pauses, whatever the start."""
    writer = Writer("visits")
    return [
        {
            "at": start + number * application.pause_seconds + writer.randrange(20),
            "conversation": number // application.turns,
            "question": writer.prose(100),
            "needs_tool": application.calls_tools and number % 4 == 0,
        }
        for number in range(VISITS)
    ]


def run(application, folder, url, visits, is_fixed):
    """Run it in `folder`, against the provider at `url`."""
    folder.mkdir()
    instructions = f"You answer the customers of a shop.\n{Writer('instructions').prose(4000)}"
    script = {"instructions": instructions, "fault": application.fault, "is_fixed": is_fixed, "visits": visits}
    (folder / "script.json").write_text(json.dumps(script))
    source, recipe = HERE / "apps" / application.file, recipe_for(application) if application.recipe else ""
    if source.suffix == ".js":
        (folder / "node_modules").symlink_to(HERE / "node_modules")
        (folder / "recipe.mjs").write_text(recipe)
        command = [shutil.which("node"), "--import", "./recipe.mjs", source]
    else:
        command = [HERE / ".venv/bin/python", "-c", f"import shop\n{recipe}\nimport {source.stem}"]
    environment = ENVIRONMENT | {
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(source.parent),
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def recipe_for(application):
    page = (HERE.parent / "docs" / "frameworks.md").read_text("utf-8")
    needs_spans = application.recipe not in ("LiteLLM", "Vercel AI SDK")
    headings = ["Spans in a file", application.recipe] if needs_spans else [application.recipe]
    return "\n".join(re.search(rf"## {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL)[1] for heading in headings)
