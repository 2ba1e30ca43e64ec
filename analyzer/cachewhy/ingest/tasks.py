"""The units of reading. Each runs alone, in this process, a local worker or a cluster's."""

import msgspec

from cachewhy.config import Config
from cachewhy.errors import InputError
from cachewhy.ingest.batch import Batch, Parsed
from cachewhy.ingest.containers import DAMAGE
from cachewhy.ingest.formats import Format
from cachewhy.ingest.json_values import mended
from cachewhy.ingest.limits import LARGE_RECORD_BYTES, LISTED_REJECTS, check_values, most_unusable
from cachewhy.ingest.lines import Lines
from cachewhy.ingest.logs import Log, logs_in
from cachewhy.ingest.reasons import UNUSABLE, described, reason_for
from cachewhy.ingest.sources import Source

NOT_UTF8 = (
    "Some bytes of a log are not UTF-8 and were replaced, so names that differ only in them are merged. "
    "Name the encoding, as in --encoding cp1252."
)


def read_files(sources: list[Source], config: Config) -> Parsed:
    batch = Batch(config)
    for source in sources:
        for log in logs_in(source, config):
            read_log(log, source, batch)
    return batch.finish()


def read_range(source: Source, format_: type[Format], start: int, end: int, config: Config) -> Parsed:
    """Read whole lines of a file. They are numbered from the start of the range."""
    with source.open() as file:
        file.seek(start)
        ranged = Lines(file, size=end - start)
        parsed = read_records(source, Log(source.name, format_, ranged), config)
    parsed.tallies[0].lines, parsed.tallies[0].resume_offset = ranged.whole_lines, start + ranged.whole_bytes
    return parsed


def read_records(source: Source, log: Log, config: Config) -> Parsed:
    batch = Batch(config)
    read_log(log, source, batch)
    return batch.finish()


def read_log(log: Log, source: Source, batch: Batch) -> None:
    amends_calls = bool(log.format and not log.format.reads_in_parts)
    tally = batch.begin(source.name, log.name, log.format.name if log.format else None, amends_calls)
    problem = log.problem
    if log.format:
        reader, allowed = log.format(batch, source), most_unusable(source.size)
        try:
            for batch.line, record in log.records:
                try:
                    if len(record) > LARGE_RECORD_BYTES:
                        check_values(record)
                    reader.read(record)
                except UNUSABLE as error:
                    _mend_or_reject(reader, record, error)
                    if tally.all_rejects > allowed:
                        raise InputError(f"over {allowed:,} of its records are unusable") from None
        except (InputError, *DAMAGE) as damage:
            problem = described(damage)
        reader.finish()
    tally.notes |= log.notes
    if problem:
        tally.problem = problem
        tally.rejects.append((batch.line + 1 if tally.calls else 1, problem))


def _mend_or_reject(reader: Format, record: bytes, error: Exception) -> None:
    tally = reader.batch.tally
    is_valid_json = isinstance(error, msgspec.ValidationError)
    is_malformed = isinstance(error, msgspec.DecodeError | UnicodeError) and not is_valid_json
    if is_malformed and record.startswith(b"{") and (valid := mended(record)):
        try:
            reader.read(valid)
        except UNUSABLE as second:
            record, error = valid, second
        else:
            if record.decode(errors="replace").encode() != record:
                tally.notes.add(NOT_UTF8)
            return
    if len(tally.rejects) < LISTED_REJECTS:
        tally.reject(reader.batch.line, reason_for(error, record))
    else:
        tally.unlisted_rejects += 1  # without the cost of finding a reason
