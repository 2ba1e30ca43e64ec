"""Prints the tables of docs/performance.md: `python -m benchmarks FOLDER`. The logs are kept there for the next run."""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import cachewhy
from benchmarks.dashboard import measure as measure_pages
from benchmarks.timing import CACHEWHY, Timing, median, parse_only, timed
from benchmarks.workloads import WHOLE_WRITERS, WORKLOADS
from cachewhy.jobs.demo import analyze_samples
from cachewhy_samples.exports import WRITERS

Rows = Iterator[tuple[object, ...]]
_DATABASES = ("demo", "mixed", "usage", "many_templates")
_HISTORIES = ("days", "year")
_OTHER_RULES = '[[rules]]\nmodel = "claude"\nminimum_tokens = 1000\n'
_WITHOUT_BODIES = ("table", "openrouter-activity", "claude-code", "codex", "gemini-cli", "opencode")
_SHORT_REQUEST = {"request": {"messages": [{"role": "user", "content": "Go on."}]}}  # transcripts quote one


class Bench:
    def __init__(self, folder: Path, scale: float, runs: int) -> None:
        self.folder, self.scale, self.runs = folder, scale, runs

    def logs(self, workload: str) -> Path:
        folder = self.folder / workload
        if not (folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            WORKLOADS[workload](folder, self.scale)
            (folder / ".done").touch()
        return folder

    def analyze(self, name: str, *arguments: Path | str, start_from: Path | None = None) -> Timing:
        db = self.folder / f"{name}.duckdb"
        db.unlink(missing_ok=True)
        if start_from:
            shutil.copy(start_from, db)
        return timed([*CACHEWHY, "analyze", *arguments, "--db", db])

    def database(self, workload: str) -> Path:
        db = self.folder / f"{workload}.duckdb"
        if not db.exists() and workload == "demo":
            analyze_samples(db)
        elif not db.exists():
            self.analyze(workload, self.logs(workload))
        return db

    def beside_parsing(self, folder: Path, run: Callable[[], Timing]) -> tuple[str, str, str]:
        def pair() -> tuple[float, float, float]:
            base, own = parse_only(folder), run()
            return own.seconds / base.seconds, own.seconds, own.peak_mb

        parse_only(folder)  # brings the logs into the page cache, or the first ratio would flatter us
        ratio, seconds, peak_mb = median(self.runs, pair)
        return f"{ratio:.2f}x", f"{seconds:.1f} s", f"{peak_mb:,.0f} MB"


def analysis(bench: Bench) -> Rows:
    yield "Workload", "Log", "Calls", "Against parsing", "Time", "Peak memory", "Database"
    for name in (name for name in WORKLOADS if name not in _HISTORIES):
        folder = bench.logs(name)
        size = sum(file.stat().st_size for file in folder.rglob("*.jsonl"))
        figures, db = bench.beside_parsing(folder, partial(bench.analyze, name, folder)), bench.database(name)
        calls = cachewhy.sql("select count(*) from requests", db=db).item()
        yield name, f"{size / 1e6:,.0f} MB", f"{calls:,}", *figures, f"{db.stat().st_size / size:.1%}"


def formats(bench: Bench) -> Rows:
    """Formats with bodies get the first calls of the mixed workload, and the others those of the usage workload."""
    yield "Format", "Calls", "Log", "Time", "Peak memory"
    names = [name for name in WRITERS if name != "cost-export"]
    cases = [(name, "usage", 250_000) if name in _WITHOUT_BODIES else (name, "mixed", 10_000) for name in names]
    for name, workload, calls in (*cases, *((name, "mixed", 0) for name in ("har", *WHOLE_WRITERS))):
        count = round(calls * bench.scale) or None
        path = bench.folder / "formats" / f"{name}-{count or 'all'}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with (bench.logs(workload) / "log.jsonl").open("rb") as lines:
                records = (_SHORT_REQUEST | json.loads(line) for line in islice(lines, count))
                (WRITERS.get(name) or WHOLE_WRITERS[name])(records, path)
        seconds, peak_mb = median(bench.runs, partial(bench.analyze, "format", path))
        size = f"{path.stat().st_size / 1e6:,.0f} MB"
        yield name, f"{count:,}" if count else "all", size, f"{seconds:.1f} s", f"{peak_mb:,.0f} MB"


def dashboard(bench: Bench) -> Rows:
    columns = [measure_pages(bench.database(name)) for name in _DATABASES]
    yield "Page: first visit, then again", *_DATABASES
    for page in (page for page in columns[0] if not page.startswith("first_")):
        yield page, *(f"{column[f'first_{page}']:.2f} s, {column[page]:.2f} s" for column in columns)


def peers(bench: Bench) -> Rows:
    """Those that are on PATH. Each is pointed at the synthetic logs alone."""
    yield "Tool", "Workload", "Against parsing", "Time", "Peak memory"
    if command := shutil.which("cacheeconomics"):
        for name in ("agents", "mixed"):
            arguments = ["analyze", "--from", "bodies", "--allow-unreconciled", bench.logs(name) / "log.jsonl"]
            run = partial(timed, [command, *arguments], {"CACHEECONOMICS_HMAC_KEY": "synthetic-benchmark-" * 2})
            yield "cacheeconomics", name, *bench.beside_parsing(bench.logs(name), run)
    if command := shutil.which("ccusage"):
        folder = bench.logs("transcripts")
        own_home = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"), str(folder))
        run = partial(timed, [command, "claude", "daily", "--json", "--offline"], own_home)
        yield "ccusage (totals only)", "transcripts", *bench.beside_parsing(folder, run)


def nightly(bench: Bench) -> Rows:
    columns = [_nightly_timings(bench, name) for name in _HISTORIES]
    yield "Run", *_HISTORIES
    for run in columns[0]:
        yield run, *(f"{column[run].seconds:.1f} s, {column[run].peak_mb:,.0f} MB" for column in columns)


def _nightly_timings(bench: Bench, workload: str) -> dict[str, Timing]:
    *history, last = sorted(bench.logs(workload).glob("*.jsonl*"))
    stored, rules = bench.folder / "history.duckdb", bench.folder / "rules.toml"
    rules.write_text(_OTHER_RULES)
    first_run, again = bench.analyze("history", *history), partial(bench.analyze, "night", *history, start_from=stored)
    runs = {
        "The last day into a new database": partial(bench.analyze, "night", last),
        "The last day added to the others": partial(again, last),
        "Nothing new": again,
        "All judged again, after a change of rules": partial(again, "--config", rules),
    }
    timings = {name: Timing(*median(bench.runs, run)) for name, run in runs.items()}
    return {"All days but the last into a new database": first_run, **timings}


def commands(bench: Bench) -> Rows:
    yield "Command", *_DATABASES
    for name, command in {
        "python -c 'import typer'": [sys.executable, "-c", "import typer"],
        "--help": [*CACHEWHY, "--help"],
    }.items():
        yield name, f"{median(bench.runs, partial(timed, command))[0]:.2f} s", *[""] * (len(_DATABASES) - 1)
    columns = [_command_timings(bench, bench.database(name)) for name in _DATABASES]
    for name in columns[0]:
        yield name, *(f"{column[name]:.2f} s" for column in columns)


def plans(bench: Bench) -> Rows:
    """On one template of 100,000 calls. `analyze` has made the full plan, and the markers-only one is searched anew."""
    db, plan, requests = bench.database("one_template"), bench.folder / "plan.json", bench.folder / "requests.jsonl"
    yield "Command", "Time", "Peak memory"
    with (bench.logs("one_template") / "log.jsonl").open("rb") as lines:
        bodies = list(islice(lines, 10_000))
    for name, count, line in (
        ("plan --save", 0, ["plan", "--save", plan, "--db", db]),
        ("plan --markers-only", 0, ["plan", "--markers-only", "--db", db]),
        ("apply, 10,000 requests", 10_000, ["apply", plan, requests]),
        ("check, 12 requests", 12, ["check", requests]),
        ("check --db, 12 requests", 12, ["check", requests, "--db", db]),
    ):
        requests.write_bytes(b"".join(bodies[:count]))
        seconds, peak_mb = median(bench.runs, partial(timed, [*CACHEWHY, *line]))
        yield name, f"{seconds:.2f} s", f"{peak_mb:,.0f} MB"


def _command_timings(bench: Bench, db: Path) -> dict[str, float]:
    request, template = cachewhy.report(db=db).select("example_request_id", "template_id").row(0)
    query = "select name, hit_ratio from templates"
    lines = {
        "report": ["report"],
        "sql": ["sql", query],
        "sql, all requests as CSV": ["sql", "from requests", "--format", "csv"],
        "explain REQUEST": ["explain", request],
        "explain TEMPLATE": ["explain", template],
        "compare": ["compare"],
        "plan": ["plan"],
        "plan --markers-only": ["plan", "--markers-only"],
        "whatif, one template": ["whatif", "--template", template],
        "whatif long-ttl, all": ["whatif", "long-ttl"],
    }
    functions = {
        "cachewhy.report()": partial(cachewhy.report, db=db),
        "cachewhy.sql()": partial(cachewhy.sql, query, db=db),
        "cachewhy.explain()": partial(cachewhy.explain, request, db=db),
        "cachewhy.plan(), one template": partial(cachewhy.plan, template=template, db=db),
        "cachewhy.whatif()": partial(cachewhy.whatif, template=template, db=db),
    }
    seconds = {
        name: median(bench.runs, partial(timed, [*CACHEWHY, *line, "--db", db]))[0] for name, line in lines.items()
    }
    seconds["prune, the older half"] = median(bench.runs, partial(_prune_a_copy, db))[0]
    return seconds | {name: median(bench.runs, partial(_seconds, call))[0] for name, call in functions.items()}


def _prune_a_copy(db: Path) -> Timing:
    middle = cachewhy.sql("select median(started_at) from requests", db=db).item().isoformat()
    return timed([*CACHEWHY, "prune", "--older-than", middle, "--db", shutil.copy(db, db.with_stem("pruned"))])


def _seconds(call: Callable[[], object]) -> tuple[float]:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start,)


TABLES = {table.__name__: table for table in (analysis, peers, formats, nightly, commands, plans, dashboard)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="outside the repository, with 20 GB free")
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--scale", type=float, default=1, help="of the logs, when they are first written")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    bench = Bench(arguments.folder.resolve(), arguments.scale, arguments.runs)
    for name in arguments.only:
        print(f"\n## {name}\n")
        for number, row in enumerate(TABLES[name](bench)):
            print(f"| {' | '.join(map(str, row))} |" + ("\n" + "|---" * len(row) + "|") * (number == 0), flush=True)


main()
