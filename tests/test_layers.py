"""Data flows one way through the packages."""

import ast
import re
from graphlib import TopologicalSorter

from running import ROOT

LAYERS = [
    "prompts",
    "providers",
    "tokens",
    "store",
    "ingest",
    "templates",
    "divergence",
    "cache",
    "causes",
    "plans",
    "checks",
    "analysis",
    "pipeline",
    "jobs",
    "reports",
    "facade",
    "api",
    "cli",
]


def imports():
    """For each module of `cachewhy`, the modules that it imports, also inside functions."""
    files = {
        ".".join(path.relative_to(ROOT / "analyzer").with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "analyzer" / "cachewhy").rglob("*.py")
    }
    found = {}
    for module, path in files.items():
        statements = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        named = {(node.module, f"{node.module}.{alias.name}") for node in statements for alias in node.names}
        found[module] = {inner if inner in files else outer for outer, inner in named} & files.keys() - {"cachewhy"}
    return found


def layer(module):
    package = module.split(".")[1]
    return LAYERS.index(package) if package in LAYERS else -1


def test_a_package_imports_only_earlier_ones():
    graph = imports()
    backwards = [
        (module, used)
        for module in graph.keys() - {"cachewhy", "cachewhy.__main__"}
        for used in graph[module]
        if layer(used) > layer(module)
    ]
    assert backwards == []


def test_there_are_no_import_cycles():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_dashboard_imports_only_the_facade_and_queries_only_public_views():
    """Apart from errors, and the wording of numbers and times."""
    inner = re.compile(r"(from|import) cachewhy\.(?!facade|errors|times|words)|\binternal\.|\bselected_[a-z]")
    sources = [path for path in (ROOT / "dashboards").rglob("*") if path.suffix in (".py", ".sql")]
    assert sources
    assert [path.name for path in sources if inner.search(path.read_text("utf-8"))] == []


def test_only_the_store_names_a_table():
    """The other packages may query the public views, which are documented."""
    package = ROOT / "analyzer" / "cachewhy"
    table = re.compile(
        r"\binternal\.|\b(store|stored)\.insert\(|\bselected_(calls|buckets|\w*savings|requests)\b(?!\()"
    )
    sources = [path for path in package.rglob("*") if path.suffix in (".py", ".sql")]
    assert {path.relative_to(package).parts[0] for path in sources if table.search(path.read_text("utf-8"))} == {
        "store"
    }
