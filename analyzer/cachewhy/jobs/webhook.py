"""Sends alerts to the user's webhook, as one message."""

import time
from html import escape

from cachewhy.config import Alerts
from cachewhy.errors import StoreError
from cachewhy.store import Row, alerts
from cachewhy.store.database import Writer
from cachewhy.words import counted, printable

TIMEOUT_SECONDS, RETRY_PAUSES = 10.0, (1.0, 3.0)
_LONGEST_PAUSE_SECONDS, _MOST_LINES = 30, 20


def deliver_alerts(writer: Writer, settings: Alerts) -> list[str]:
    """Send all that is waiting. Returns a warning if that fails."""
    if not settings.webhook:
        return []
    with writer.reading() as stored:
        waiting = alerts.waiting(stored)
    if not waiting:
        return []
    for alert in waiting:
        if (with_text := alert.pop("with_text", None)) and settings.include_text:
            alert |= with_text
    message = _slack_message(waiting) if settings.format == "slack" else {"alerts": waiting}
    if failure := _post(settings.webhook, message):
        return [f"The webhook did not take {counted(len(waiting), 'alert')} ({failure}). The next run will try again."]
    try:
        with writer.committing() as store:
            alerts.mark_delivered(store)
    except StoreError as error:  # the run itself is stored
        return [f"The alerts were sent, and the next run will send them again. {error}"]
    return []


def _slack_message(waiting: list[Row]) -> Row:
    lines = [
        f"{'Alert' if alert['is_problem'] else 'All clear'}: {alert['text']} {alert.get('link', '')}".rstrip()
        for alert in waiting[:_MOST_LINES]
    ]
    if len(waiting) > _MOST_LINES:
        lines.append(f"And {len(waiting) - _MOST_LINES} more. Run `cachewhy report` to see them.")
    text = escape("\n".join(["cachewhy", *map(printable, lines)]), quote=False)
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _post(url: str, message: Row) -> str | None:
    """Send the message, with retries. Returns None, or why it failed. The reason leaves out the URL, a secret."""
    import httpx2

    for pause in (*RETRY_PAUSES, None):
        retry_after = ""
        try:
            response = httpx2.post(url, json=message, timeout=TIMEOUT_SECONDS)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError):
            return "its address is no http or https URL"
        except httpx2.HTTPError as error:
            failure = type(error).__name__
        else:
            if response.is_success:
                return None
            failure, retry_after = f"status {response.status_code}", response.headers.get("retry-after", "")
            if response.status_code < 500 and response.status_code not in (408, 429):
                break
        if pause is not None:
            time.sleep(min(int(retry_after), _LONGEST_PAUSE_SECONDS) if retry_after.isdecimal() else pause)
    return failure
