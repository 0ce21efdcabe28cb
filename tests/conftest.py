import os
import resource

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Services that run in this process keep their databases open until they are collected.
_soft, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (max(_soft, 10_240 if _hard < 0 else min(_hard, 10_240)), _hard))

KEPT = ("PATH", "CODA_TEST_EVERYTHING", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test runs with a throwaway HOME and none of this machine's variables."""
    path = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name not in KEPT]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return path


@pytest.fixture
def world(tmp_path):
    from tests.support.world import World

    with World(tmp_path) as world:
        yield world


@pytest.fixture
def local(tmp_path):
    """Like `world`, but in this process and with Python functions as agents, so a task is quick."""
    from tests.support.scripted import Local

    with Local(tmp_path) as local:
        yield local


@pytest.fixture
def lander(tmp_path):
    """Like `local`, for the landing queue."""
    from tests.support.lander import Lander

    with Lander(tmp_path) as lander:
        yield lander


@pytest.fixture
def stacker(tmp_path):
    """Like `lander`, for tasks that build on each other."""
    from tests.support.stacker import Stacker

    with Stacker(tmp_path) as stacker:
        yield stacker


def pytest_addoption(parser):
    parser.addoption("--all-crashes", action="store_true", help="kill the bot at every point, not a subset")


def pytest_collection_modifyitems(config, items):
    if not (os.environ.get("CODA_TEST_EVERYTHING") or config.getoption("--all-crashes")):
        config.hook.pytest_deselected(items=[item for item in items if "thorough" in item.keywords])
        items[:] = [item for item in items if "thorough" not in item.keywords]
