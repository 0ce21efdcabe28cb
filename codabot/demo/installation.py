"""The demo's throwaway installation: its own home, repo, Slack stand-in, scripted model and real bot."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

import yaml

from codabot.demo import scenario
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import ModelServer
from codabot.demo.slack import OWNER, FakeSlack
from codabot.tasks.errors import CodaError

T = TypeVar("T")
PATIENCE_SECONDS = 180
CHECK = [sys.executable, "-m", "unittest", "-q"]


class DemoInstallation(ExitStack):
    def __enter__(self) -> Self:
        super().__enter__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="codabot-demo-"))).resolve()
        self.repo, self._log, home = folder / "uploader", folder / "bot.out", folder / "home"
        self.slack = self.enter_context(FakeSlack())
        model = self.enter_context(ModelServer(scenario.script()))
        self._environment = scripted_environment(home, model.url) | self.slack.environment
        if "PYTHONPATH" in os.environ:
            self._environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
        settings = {"slack": {"owner": OWNER}, "web": {"port": 0}, "keep_awake": False}
        files = {self.repo / name: text for name, text in scenario.FILES.items()}
        files[self.repo / ".coda/config.yaml"] = yaml.safe_dump({"checks": [shlex.join(CHECK)]})
        files[home / ".config/coda/config.yaml"] = yaml.safe_dump(settings)
        files[home / ".gitconfig"] = "[user]\nname = demo\nemail = demo@example.com\n"
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Add the uploader"]):
            self.run("git", *command).check_returncode()
        return self

    def run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, cwd=self.repo, env=self._environment, input="", capture_output=True, text=True, check=False
        )

    def codabot(self, *arguments: str) -> str:
        return self.run(sys.executable, "-m", "codabot", *arguments).stdout.strip()

    def start_bot(self) -> None:
        with self._log.open("w") as log:
            self._bot = subprocess.Popen(
                [sys.executable, "-m", "codabot", "start", "--stop-agents"],
                cwd=self.repo,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(self._bot.wait)
        self.callback(self._bot.send_signal, signal.SIGINT)
        self.wait_for(lambda: self.slack.num_connections)

    def wait_for(self, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            if self._bot.poll() is not None or time.monotonic() > deadline:
                raise CodaError("The demo's bot stopped answering. It said:", self._log.read_text()[-2000:])
            time.sleep(0.05)
        return value
