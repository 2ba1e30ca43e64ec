"""The commands that open the dashboard."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cachewhy.cli import options as opt
from cachewhy.cli.read_commands import report

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8501


def demo(
    port: Port = DEFAULT_PORT,
    opens: Annotated[bool, typer.Option("--dashboard/--no-dashboard", help="Whether to open the dashboard.")] = True,
    db: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the demo's database in this new file.")] = None,
) -> None:
    """Try cachewhy on bundled synthetic logs. They get a database of their own, and the dashboard opens on it.

    Example: cachewhy demo --no-dashboard
    """
    from cachewhy.facade import Database
    from cachewhy.jobs.demo import analyze_samples
    from cachewhy.serving import serve

    with tempfile.TemporaryDirectory(prefix="cachewhy-demo-") as folder:
        samples = db or Path(folder) / "demo.duckdb"
        analyze_samples(samples)
        report(samples)
        first = "" if db else "run `cachewhy demo --db demo.duckdb` and "
        print(f"\nTo try other commands on the demo, {first}add --db {db or samples.name} to them.", file=sys.stderr)
        if opens:
            serve(Database().path, LOOPBACK, port, samples=samples)


def dashboard(
    db: opt.Db = opt.DEFAULT_DB,
    config: opt.ConfigFile = None,
    port: Port = DEFAULT_PORT,
    address: Annotated[
        str,
        typer.Option(help="Where to listen. Any address but loopback needs CACHEWHY_PASSWORD or Streamlit's login."),
    ] = LOOPBACK,
) -> None:
    """Open the dashboard.

    Example: cachewhy dashboard --port 8600
    """
    from cachewhy.config import load_config
    from cachewhy.serving import serve

    load_config(config)  # so that wrong settings are reported here, and not on some page
    serve(db, address, port, config)
