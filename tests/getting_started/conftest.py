import json
import subprocess

import pytest
from click.testing import CliRunner

from codabot.cli.main import main
from codabot.demo.slack import FakeSlack


@pytest.fixture
def codabot(tmp_path, monkeypatch):
    """Runs a command in this process, from a folder that is no repo."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, typed=(), code=0):
        lines = "".join(f"{line}\n" for line in typed)
        result = CliRunner().invoke(main, list(map(str, arguments)), lines, catch_exceptions=False)
        assert code in (None, result.exit_code), result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture
def slack(monkeypatch):
    with FakeSlack() as slack:
        monkeypatch.setenv("SLACK_API_URL", slack.environment["SLACK_API_URL"])
        yield slack


@pytest.fixture
def config(home):
    (folder := home / ".config/coda").mkdir(parents=True)
    return folder


@pytest.fixture
def make_repo(tmp_path):
    def make(files, name="my repo"):
        (root := tmp_path / name).mkdir()
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        commit = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com", "commit", "-qm."]
        for arguments in [["init", "-qb", "main"], *[["add", "."], commit] * bool(files)]:
            subprocess.run(["git", *arguments], cwd=root, check=True)
        return root

    return make
