"""Some logs mean something only together, as a batch's results do with its input. A new one brings the others back."""

from cachewhy.config import Config
from cachewhy.ingest.sources import Source
from cachewhy.pipeline.backlog import Backlog
from cachewhy.store.connection import Connection
from cachewhy.store.runs import files_in_format

_BATCH = "batch"


def with_companions(backlog: Backlog, sources: list[Source], stored: Connection, config: Config) -> Backlog:
    unread = {source.name for source in backlog.unread}
    read_before = files_in_format(stored, _BATCH).intersection(source.name for source in sources) - unread
    if not unread or not read_before:
        return backlog
    from cachewhy.ingest.logs import logs_in

    formats = (log.format for source in backlog.unread for log in logs_in(source, config))
    if not any(format_ and format_.name == _BATCH for format_ in formats):
        return backlog
    wanted = unread | read_before
    return backlog._replace(unread=[source for source in sources if source.name in wanted])
