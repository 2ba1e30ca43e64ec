"""The tools of the shop's assistants, and the work of its coding agent."""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import NamedTuple

from cachewhy_samples.provider import Json


def _tool(name: str, description: str, **fields: str) -> Json:
    properties = {field: {"type": "string", "description": meaning} for field, meaning in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)}
    return {"name": name, "description": description, "input_schema": schema}


_ORDER, _SKU = "The six-digit order number.", "The product's number, such as LF-1042."
_PATH = "A path from the root of the repository."
ORDER_TOOLS = [
    _tool("list_orders", "List the customer's orders, newest first.", since="The earliest date to include."),
    _tool("get_order", "Get an order's items, payment and state: new, packed, shipped or delivered.", order=_ORDER),
    _tool("track_parcel", "Get the carrier's tracking events and its delivery estimate.", order=_ORDER),
    _tool("check_stock", "Get the units in each warehouse, and the date of the next delivery.", sku=_SKU),
    _tool("change_address", "Change the address of an order that is not packed.", order=_ORDER, address="In full."),
    _tool("redirect_parcel", "Send a shipped parcel to a pickup point.", order=_ORDER, postcode="Where to look."),
    _tool("cancel_item", "Cancel one item of an order that is not packed, and refund it.", order=_ORDER, sku=_SKU),
    _tool("start_return", "Open a return, and email the customer a prepaid label.", order=_ORDER, sku=_SKU),
    _tool("issue_refund", "Refund up to 25 euros to the original payment.", order=_ORDER, cents="The amount."),
    _tool("send_invoice", "Email the invoice as a PDF to the address on the account.", order=_ORDER),
    _tool("hand_over", "Pass the chat to an agent. This ends your part in it.", reason="One line for the agent."),
]
CODING_TOOLS = [
    _tool("search", "Search the repository, and return the matching lines.", pattern="A regular expression."),
    _tool("read_file", "Read a text file, with line numbers.", path=_PATH),
    _tool("edit_file", "Replace text that occurs once in a file.", path=_PATH, old="The text.", new="Its replacement."),
    _tool("run_tests", "Run pytest on a file or folder, and return its output.", path=_PATH),
]

_TASKS = {
    "storefront": ("basket", "checkout", "voucher", "wishlist", "review"),
    "warehouse-api": ("shipment", "pallet", "transfer", "pick_list", "return_label"),
}
PROJECTS = tuple(_TASKS)
_REQUESTS = (
    "A {thing} can be submitted twice if the client retries. Find out why, and fix it with a test.",
    "Cancelling a {thing} that has already expired gives a 500. It should be a 409 with a clear message.",
    "The {thing} endpoints log the customer's email. Take that out everywhere, and add a test that guards it.",
)
_ACTIONS = ("create", "submit", "confirm", "cancel", "expire", "restore", "archive", "split", "merge", "export")
_CASES = ("succeeds", "is_idempotent", "rejects_unknown_id", "records_an_event")
_FUNCTION = """def {action}_{thing}(repo: Repository, {thing}_id: int, key: str) -> Result:
    {thing} = repo.get_for_update({thing}_id)
    if {thing} is None:
        raise NotFound("{thing}", {thing}_id)
    if not {thing}.can("{action}"):
        raise Conflict(f"cannot {action} in state {{{thing}.state}}")
    repo.record({thing}.{action}(), idempotency_key=key)
    return Result.of({thing})
"""


class Step(NamedTuple):
    remark: str
    tool: str
    arguments: Json
    result: str


def coding_task(project: str, chance: Random) -> tuple[str, Iterator[Step]]:
    """A developer's request, and as many steps of work on it as are wanted."""
    thing = chance.choice(_TASKS[project])

    def steps() -> Iterator[Step]:
        while True:
            action, path = chance.choice(_ACTIONS), f"{thing}/{chance.choice(('service', 'handlers', 'jobs'))}.py"
            call = f"{action}_{thing}"
            callers = (f"{thing}/{name}.py:{chance.randint(9, 240)}: {call}(repo, id, key)" for name in ("api", "cli"))
            yield Step(f"I will find the callers of {call}.", "search", {"pattern": call}, "\n".join(callers))
            source = "\n".join(_FUNCTION.format(action=one, thing=thing) for one in _ACTIONS).splitlines()
            listing = "\n".join(f"{number:4} {line}" for number, line in enumerate(source, 1))
            yield Step("Now the code itself.", "read_file", {"path": path}, listing)
            old = f'if not {thing}.can("{action}"):'
            edit = {"path": path, "old": old, "new": f"{old[:-1]} or repo.has_seen(key):"}
            yield Step("The state check misses this case.", "edit_file", edit, f"Edited {path}.")
            passed = [f"tests/test_{thing}.py::test_{one}_{case} PASSED" for one, case in product(_ACTIONS, _CASES)]
            output = "\n".join([*passed, f"{len(passed)} passed in {chance.uniform(1, 4):.2f}s"])
            yield Step("Running the package's tests.", "run_tests", {"path": f"tests/test_{thing}.py"}, output)

    return chance.choice(_REQUESTS).format(thing=thing.replace("_", " ")), steps()
