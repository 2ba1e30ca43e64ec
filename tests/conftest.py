import os

import pytest
from hypothesis import HealthCheck, settings
from running import Tool

from cachewhy.jobs.demo import analyze_samples

pytest_plugins = ["browsing"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test sees the settings or the database of whoever runs it."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("CACHEWHY_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's database. Tests must not change it."""
    tool = Tool(tmp_path_factory.mktemp("demo"))
    analyze_samples(tool.db)
    return tool
