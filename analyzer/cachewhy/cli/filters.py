"""The options that narrow a command to some calls, declared once for all the commands that take them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

Filters = dict[str, list[str]] | None
By = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="Break down by any of the filters, such as team, or by one tag, as in tag:env."),
]
# By the short names that `store.selection` knows.
OPTIONS = {
    "template": "template, by id or name",
    "model": "model",
    "provider": "provider",
    "service": "service",
    "team": "team",
    "user": "end user or tenant",
    "project": "project",
    "agent": "agent or function",
    "client": "SDK, framework or coding agent",
    "client_version": "version of the client",
    "key": "API key, by its name or hash",
    "tag": "tag, such as env=prod",
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each filter. Their values reach it together, in its parameter `filters`."""

    @wraps(command)
    def filtered(**options: Any) -> None:
        filters = {name: values for name in OPTIONS if (values := options.pop(name))}
        command(**options, filters=filters)

    own = [parameter for name, parameter in signature(command).parameters.items() if name != "filters"]
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_option(what))
        for name, what in OPTIONS.items()
    ]
    filtered.__signature__ = signature(command).replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    filtered.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return filtered


def _option(what: str) -> object:
    return Annotated[list[str] | None, typer.Option(metavar="VALUE", help=f"Only this {what}. Repeat for several.")]
