import json

import pytest
from click.testing import CliRunner

from codabot.cli.main import main
from codabot.config import paths
from codabot.state.disk import write_whole


class Commands:
    """Runs `codabot transcripts ...` in this process, outside any repo."""

    def __call__(self, *words, ok=True, input=None):
        result = CliRunner().invoke(main, ["transcripts", *map(str, words)], input, catch_exceptions=False)
        assert (result.exit_code == 0) == ok, result.output
        return result.output

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def totals(self, *words):
        rows = self.json("usage", *words)
        return tuple(
            sum(row[name] for row in rows) for name in ("input", "output", "cache_write", "cache_read")
        )

    def found(self, *words):
        return [(hit["session"], hit["turn"]) for hit in self.json("search", *words)]


@pytest.fixture
def run(home, monkeypatch):
    monkeypatch.chdir(home)
    return Commands()


@pytest.fixture
def configure(home):
    return lambda text: write_whole(paths.user_settings_file(), text.encode())
