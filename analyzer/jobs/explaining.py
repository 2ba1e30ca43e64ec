"""Looks up one request or template, or compares any two requests."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from analyzer.analysis.divergence.locating import Divergence, body_of, locate
from analyzer.analysis.divergence.spans import differences
from analyzer.analysis.divergence.text import common_prefix
from analyzer.errors import ConfigError, InputError
from analyzer.jobs.summarising import cause_counts, ranked_findings
from analyzer.prompts.layout import WIDTH, markers
from analyzer.prompts.pages import Texts
from analyzer.store.connection import Connection
from analyzer.store.database import Location, reading
from analyzer.store.lookups import calls_where, stored_texts, template_named
from analyzer.store.selection import Selection, narrow

Row = dict[str, Any]
MOST_DIFFERENCES = 10


@dataclass
class RequestExplanation:
    request: Row  # its row of `requests`, with its template's name and its divergence
    later_changes: list[Divergence]


@dataclass
class TemplateExplanation:
    template: Row
    findings: list[Row]
    causes: list[Row]
    versions: list[Row]
    streaks: list[Row]


def explain(stored: Connection, identifier: str, selection: Selection) -> RequestExplanation | TemplateExplanation:
    """Takes the id of a request, a template or a finding, or a template's name."""
    if template_id := template_named(stored, identifier):
        narrow(stored, selection._replace(template_id=(template_id,)))
        return _template(stored)
    if call := calls_where(stored, "request_id", [identifier]).get(identifier):
        return _request(stored, call)
    raise ConfigError(f"No request, template or finding is called {identifier!r}. `cachewhy report` lists their ids.")


def compare(first: str, second: str, db: Location) -> list[Divergence]:
    """How the second differs from the first. Each is a stored request's id or a JSON file with a request body."""
    (was, old_texts), (now, new_texts) = (
        _from_file(Path(one)) if Path(one).is_file() else _stored(one, db) for one in (first, second)
    )
    end, old, new = len(now["blocks"]) // WIDTH, _cache_settings(was), _cache_settings(now)
    in_text = changes_between(now, was, end, lambda block: new_texts(block) or old_texts(block))
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return in_text + [Divergence(name, "setting", old.get(name, "default"), new.get(name, "default")) for name in names]


def _cache_settings(call: Row) -> dict[str, str]:
    """Markers are only counted, as they move with every turn of a healthy conversation."""
    found = {"model": call["model"], "scope": call["scope"], "cache markers": len(markers(call["layout"]))}
    return {name: str(value) for name, value in (found | json.loads(call["settings"])).items()}


def changes_between(now: Row, was: Row, end: int, texts: Texts) -> list[Divergence]:
    """The first difference, then the other changed values within the first `end` blocks."""
    if now["blocks"] == was["blocks"]:
        return []
    new, old = body_of(now), body_of(was)
    first = locate(new, old, common_prefix(now["blocks"], was["blocks"], WIDTH), False, texts)
    found = [first]
    for change in differences(new, old, end, texts):
        is_first = change.path == first.path and (change.char_offset or 0) <= (first.char_offset or 0)
        if not is_first and len(found) < MOST_DIFFERENCES:
            found.append(change)
    return found


def later_changes(call: Row, reference: Row | None, texts: Texts) -> list[Divergence]:
    """The changes behind a broken request's first, as far as they lie in text that could have been read."""
    if not (reference and reference["blocks"] and call["path"] and call["cause"] == "prefix_changed"):
        return []
    if call["change"] in ("history_edited", "history_truncated"):
        return []
    is_turn = call["unshared_tail_blocks"] is not None  # otherwise what follows is another conversation
    end = len(reference["blocks"]) // WIDTH if is_turn else max(call["head_blocks"], call["shared_blocks"] + 1)
    cacheable = max(markers(call["layout"]), default=end)
    return changes_between(call, reference, min(end, cacheable), texts)[1:]


def _request(stored: Connection, call: Row) -> RequestExplanation:
    request = stored.records(f"select * from requests where call_no = {call['call_no']}")[0]
    name = stored.value("select name from internal.templates where template_id = $id", id=call["template_id"])
    place = {key: call[key] for key in ("path", "char_offset", "token_index", "change", "was", "now", "caret")}
    later = []
    if call["path"] and (
        reference := next(iter(calls_where(stored, "request_id", [call["reference_request_id"]]).values()), None)
    ):
        later = later_changes(call, reference, stored_texts(stored, [call["blocks"], reference["blocks"]]))
    fix = stored.value(
        """select fix from internal.findings
        where template_id = $template and (cause = $cause or example_call_no = $call) order by cause = $cause desc""",
        template=call["template_id"],
        cause=call["cause"],
        call=call["call_no"],
    )
    return RequestExplanation(request | place | {"template": name or call["template_id"], "template_fix": fix}, later)


def _template(stored: Connection) -> TemplateExplanation:
    templates = stored.records("select * from templates")
    if not templates:
        raise ConfigError("That template has no calls in this period. Widen --since and --until.")
    return TemplateExplanation(
        templates[0],
        ranked_findings(stored, templates),
        cause_counts(stored),
        stored.records("select * from versions order by version"),
        stored.records("select * from streaks order by requests desc, started_at limit 10"),
    )


def _stored(request_id: str, db: Location) -> tuple[Row, Texts]:
    with reading(db) as stored:
        call = calls_where(stored, "request_id", [request_id]).get(request_id)
        if not call or not call["blocks"]:
            raise ConfigError(f"{request_id!r} is neither a file nor a stored request with a body.")
        return call, stored_texts(stored, [call["blocks"]])


def _from_file(path: Path) -> tuple[Row, Texts]:
    from analyzer.calls import Call
    from analyzer.config import Config
    from analyzer.ingest.apis.requests import PromptReader, as_request
    from analyzer.providers.rules import Rulebook

    reader, call = PromptReader(), Call(0)
    try:
        body = json.loads(path.read_bytes())
        if request := as_request(body.get("request", body) if isinstance(body, dict) else body):
            reader.attach(call, request, Rulebook(Config())[None, request.model])
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON request body: {error}.") from None
    if not call.prompt:
        raise InputError(f"{path} has no messages. Give a request body as it is sent to the provider.")
    sent = {"model": request and request.model, "scope": call.scope}
    return msgspec.structs.asdict(call.prompt) | sent, reader.splitter.payloads.get
