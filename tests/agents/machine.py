"""A made-up user's machine, on which one real agent CLI is run as the host would run it."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from codabot.agents.agent import AgentOutput, AgentRequest, SandboxPolicy
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config import paths
from codabot.demo.agent_env import acp_environment, scripted_environment
from codabot.demo.model_server import Answer, ModelServer, Shell, Turn
from codabot.loop import answers
from tests.support.waiting import path_with, until

ANSWER = {"text": "Done.", "sources": []}
EVERY_AGENT = [*AGENTS, pytest.param("goose", marks=pytest.mark.thorough)]
WORK = {"read_only": False}
SHELL = {"read_only": True, "shell": True}
NO_SHELL = {"read_only": True}
STEPS = [
    pytest.param(WORK, id="work"),
    pytest.param(SHELL, id="shell", marks=pytest.mark.thorough),
    pytest.param(NO_SHELL, id="no shell", marks=pytest.mark.thorough),
]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@dataclass
class Run:
    output: AgentOutput
    turns: list[Turn]
    folder: Path

    @property
    def results(self):
        return self.turns[-1].results

    @property
    def sent(self):
        """All that reached the model."""
        return json.dumps([turn.body for turn in self.turns])

    def event(self, kind):
        events = map(json.loads, (self.folder / "stdout").read_text().splitlines())
        return next(event for event in events if event["type"] == kind)

    def file(self, name):
        return json.loads((self.folder / name).read_text())


class Machine:
    def __init__(self, home, scratch, monkeypatch):
        self.home, self.scratch, self.scratches = home, scratch, []
        self.checkout, self.state = home / "code/repo", home / ".local/state/coda"
        self.tree, self.private_git = self.state / "worktrees/task", self.state / "git/task"
        self.server = ModelServer(lambda turn: self.script(turn))
        self.runs, self.base = 0, ""
        self._monkeypatch = monkeypatch

    def start(self):
        environment = scripted_environment(self.home, self.server.url)
        for name in set(os.environ) - set(environment):
            self._monkeypatch.delenv(name)
        for name, value in environment.items():
            self._monkeypatch.setenv(name, value)
        write(
            self.home,
            {".gitconfig": "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n"},
        )

    def point_at_model(self, name):
        self._monkeypatch.setenv("PATH", path_with(name, os.environ["PATH"]))
        for variable, value in acp_environment(name, self.home, self.server.url).items():
            self._monkeypatch.setenv(variable, value)

    def git(self, *arguments, cwd=None):
        done = subprocess.run(["git", *arguments], cwd=cwd or self.checkout, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, files=None, links=None):
        """Make the base commit, and a tree of it with a private git directory."""
        write(self.checkout, {"a.txt": "a\n", **(files or {})})
        for name, target in (links or {}).items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).symlink_to(target)
        self.git("init", "-q")
        self.git("add", "-Af")
        self.git("commit", "-qm", "The first commit")
        self.base = self.git("rev-parse", "HEAD")
        self.private_git.parent.mkdir(parents=True)
        self.git("clone", "-qs", f"--separate-git-dir={self.private_git}", ".", str(self.tree))

    def appending(self, paths):
        """A step that appends to each path, from a script, so that only the sandbox can stop it."""
        write(self.home, {"append.sh": "".join(f"echo changed >> {path}\n" for path in paths)})
        return Shell(f"sh {self.home}/append.sh")

    def configure_codex(self, top="", tables=""):
        config = self.home / ".codex/config.toml"
        config.write_text(top + config.read_text() + tables)

    def run(self, name, *steps, policy=None, prompt="Go", **request):
        """The model takes these steps and then answers. A question stops the run, as the supervisor would."""
        if not self.base:
            self.commit()
        self.runs += 1
        (folder := self.state / f"runs/{self.runs}").mkdir(parents=True)
        self.scratches.append(scratch := paths.new_scratch_dir())
        (artifacts := self.state / "artifacts").mkdir(exist_ok=True)

        def script(turn):
            step = (*steps[len(turn.results) :], Answer(ANSWER))[0]
            return step(turn) if callable(step) else step

        self.script = script
        self.server.turns = []
        default = SandboxPolicy(self.tree, scratch, self.checkout / ".git", [], [], False, [], True)
        default = replace(
            default, private_git=self.private_git, artifacts=artifacts, read_only=[self.state, self.checkout]
        )
        asked = AgentRequest(name, answers.AskAnswer.model_json_schema(), base=self.base, **request)
        argv, variables = AGENTS[name].command(asked, replace(default, **policy or {}), folder)
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        (folder / "stdin").write_text(prompt)
        with (
            (folder / "stdin").open() as stdin,
            (folder / "stdout").open("w") as stdout,
            (folder / "stderr").open("w") as stderr,
            subprocess.Popen(
                argv, cwd=self.tree, env=environment, stdin=stdin, stdout=stdout, stderr=stderr
            ) as process,
        ):
            try:
                until(lambda: process.poll() is not None or (folder / "stop").exists(), timeout=60)
            finally:
                process.send_signal(signal.SIGINT)
        errors = (folder / "stderr").read_text()
        assert self.server.turns, errors + (folder / "stdout").read_text()
        return Run(OutputReader(AGENTS[name], folder).conclude(errors), self.server.turns, folder)
