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


def test_only_one_package_of_the_dashboard_reaches_past_the_public_views():
    app = ROOT / "dashboards" / "cachewhy_dashboard"
    inner = re.compile(r"cachewhy\.(analysis|cache|causes|plans|prompts)\b|\binternal\.|\bselected_[a-z]")
    sources = [path for path in app.rglob("*") if path.suffix in (".py", ".sql")]
    assert {path.parent.name for path in sources if inner.search(path.read_text("utf-8"))} == {"diagnosis"}


def test_the_dashboard_reaches_the_store_through_the_facade():
    """Its SQL page also needs the sandbox, and its `diagnosis` package reads prompts block by block."""
    direct = re.compile(r"from cachewhy\.(store|pipeline|ingest|jobs\.(?!uploads))")
    sources = [path for path in (ROOT / "dashboards").rglob("*.py") if path.parent.name != "diagnosis"]
    assert [path.name for path in sources if direct.search(path.read_text("utf-8"))] == ["sql.py"]
