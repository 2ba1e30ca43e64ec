"""Paths into a request body, such as `messages[2].content[0].input.city`, without the parts that are a user's text."""

import re

_STEP = re.compile(r"(?:^|\.)(\w+)((?:\[\d+\])*)(?=$|[.\[])")
# The keys that the APIs themselves define.
_API_KEYS = frozenset(
    """system instructions messages input contents prompt tools functions toolConfig tool_config systemInstruction
    system_instruction content parts text role name type id description function functionDeclarations
    function_declarations toolSpec tool_calls tool_call_id tool_use_id call_id toolUse toolUseId toolResult functionCall
    function_call functionResponse function_response source data url image image_url document file file_data inlineData
    inline_data fileData thinking signature reasoning reasoning_content reasoningContent summary encrypted_content title
    output arguments args response json input_schema inputSchema parameters parametersJsonSchema schema format
    response_format json_schema output_config strict""".split()
)
# Below these, the keys are the user's own.
_FREE_FORM = frozenset(
    "input arguments args response json input_schema inputSchema parameters parametersJsonSchema schema".split()
)


def text_free_path(path: str) -> str:
    """The path up to its first key that is not the API's own, as a key in a tool's input can be anything."""
    end = 0
    while (step := _STEP.match(path, end)) and step[1] in _API_KEYS:
        is_nested, end = end > 0, step.end()
        if is_nested and step[1] in _FREE_FORM:
            break
    return path[:end]
