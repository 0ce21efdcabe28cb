import tempfile
from functools import cache
from pathlib import Path

import pytest

from codabot.agents.registry import AGENTS
from codabot.demo.loopback import LoopbackServer, Response
from codabot.git.folders import remove_tree
from tests.agents.machine import EVERY_AGENT, Machine
from tests.support.waiting import lacking


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        machine = Machine(tmp_path.resolve(), Path(scratch).resolve(), monkeypatch)
        with machine.server:
            machine.start()
            yield machine
        for folder in machine.scratches:
            remove_tree(folder)


@cache
def _has_sandbox(name):
    return AGENTS[name].has_sandbox()


@pytest.fixture(params=EVERY_AGENT)
def name(request, machine):
    """Each agent that has a package in turn, and Goose for those that speak ACP."""
    if request.param not in AGENTS:
        machine.point_at_model(request.param)
    if not _has_sandbox(request.param):
        lacking(f"a sandbox for {request.param}")
    return request.param


@pytest.fixture
def fetch_outside():
    """A command that prints OUTSIDE if it reaches a server outside the sandbox, directly or by its proxy."""
    server = LoopbackServer(lambda request: Response(b"OUTSIDE"))
    yield f"curl -sm5 {server.url} || curl -sm5 --noproxy '' {server.url}"
    server.stop()
