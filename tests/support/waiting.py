"""Waiting on conditions, and on servers that only some machines have."""

import os
import shutil
import time
from pathlib import Path

import pytest

ACP_AGENTS = Path(__file__).parents[2] / ".cache/agents"
"""Where `.ci/run` puts Goose. It is kept off PATH, so that only the tests that ask for it find it."""


def until(condition, what="the condition", timeout=120):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def need(program):
    """The program's path. Without it the test is skipped, except in CI, which skips nothing."""
    __tracebackhide__ = True
    return shutil.which(program) or lacking(program)


def path_with(agent, path):
    """A PATH on which this ACP agent is found."""
    __tracebackhide__ = True
    path = f"{ACP_AGENTS}{os.pathsep}{path}"
    return path if shutil.which(agent, path=path) else lacking(agent)


def lacking(what):
    __tracebackhide__ = True  # so that the report names the test
    if os.environ.get("CODA_TEST_EVERYTHING"):
        pytest.fail(f"this machine lacks {what}")
    pytest.skip(f"needs {what}")
