"""A whole installation: a repo, a home, the scripted model, the Slack stand-in and the real bot."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml

from codabot.config.paths import repo_key
from codabot.demo.agent_env import acp_environment, scripted_environment
from codabot.demo.model_server import ModelServer, WriteFile
from codabot.demo.script import next_move, scripted, step_of
from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, FakeSlack
from codabot.state import journal
from codabot.tasks import replay
from tests.support import answers
from tests.support.waiting import path_with, until

BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
CHECK = "sh check.sh"
FILES = {"calc.py": BROKEN, "check.sh": "! grep -n BUG calc.py\n"}
"""The check passes on the base, and fails once calc.py has the word BUG in it."""


class Hold:
    """A move that keeps the agent waiting on the model until the test lets it go."""

    def __init__(self, *then):
        self.then = then
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, turn):
        self.reached.set()
        self.released.wait(280)
        return next_move(self.then, turn)

    def wait(self):
        until(self.reached.is_set, "the agent to reach the model")


def merged(base, changes):
    both = {
        k: merged(base[k], v)
        for k, v in changes.items()
        if isinstance(v, dict) and isinstance(base.get(k), dict)
    }
    return base | changes | both


class World(ExitStack):
    """`plays` maps each step to the model's moves, and may be changed at any time."""

    python = sys.executable
    """The interpreter whose codabot is run."""

    def __init__(self, folder: Path, *, rate_limits=False):
        super().__init__()
        self.folder = folder
        self.home = folder / "home"
        self.plays = {
            "plan": [answers.plan()],
            "work": [WriteFile("calc.py", FIXED), answers.work()],
            "review": [answers.review()],
            "compound": [answers.note()],
            "brainstorm": [answers.brainstorm()],
            "ask": [answers.reply()],
        }
        self.model = self.enter_context(ModelServer(scripted(self.plays)))
        self.env = scripted_environment(self.home, self.model.url)
        self.state = self.home / ".local/state/coda"
        self.bot = None
        self._rate_limits = rate_limits
        self._slack = None
        self._settings = {}
        self.callback(self._end_processes)
        (self.home / ".gitconfig").write_text(
            "[user]\nname = maintainer\nemail = maintainer@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.settings(
            slack={"owner": OWNER, "allowed_users": [COLLEAGUE]},
            web={"port": 0},
            agents={"retry_delay": "0s"},
            keep_awake=False,
        )
        self.repo = self.make_repo("my repo")
        self.repo_settings(checks=[CHECK])

    @property
    def slack(self):
        """Made on first use. A bot started after that is given its tokens."""
        self._slack = self._slack or self.enter_context(FakeSlack(self._rate_limits))
        return self._slack

    # Files

    def settings(self, **changes):
        self._settings = merged(self._settings, changes)
        self.write({".config/coda/config.yaml": yaml.safe_dump(self._settings)}, self.home)

    def route(self, agent, *steps):
        """Give these steps, or all, to an agent, and point that at the scripted model."""
        if variables := acp_environment(agent, self.home, self.model.url):
            self.env |= variables | {"PATH": path_with(agent, self.env["PATH"])}
        self.settings(
            agents={"routing": dict.fromkeys(steps or ("plan", "work", "review", "compound"), agent)}
        )

    def repo_settings(self, repo=None, **values):
        self.write({".coda/config.yaml": yaml.safe_dump(values)}, repo)

    def write(self, files, folder=None):
        for name, text in files.items():
            path = (folder or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            (scratch := path.with_name(f".{path.name}.new")).write_text(text)
            scratch.replace(path)

    def make_repo(self, name, files=FILES):
        (repo := self.folder / name).mkdir()
        self.git("init", "-q", cwd=repo)
        self.commit(files, "Add a calculator", repo)
        return repo

    def commit(self, files, message="Change things", repo=None):
        self.write(files, repo)
        self.git("add", "--", *files, cwd=repo)
        self.git("commit", "-qm", message, cwd=repo)
        return self.git("rev-parse", "HEAD", cwd=repo)

    def add_remote(self):
        remote = self.folder / "remote.git"
        self.git("clone", "-q", "--bare", str(self.repo), str(remote))
        self.git("remote", "add", "origin", str(remote))
        self.git("fetch", "-q", "origin")
        return remote

    def git(self, *arguments, cwd=None):
        done = subprocess.run(
            ["git", *arguments], cwd=cwd or self.repo, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    # Processes

    def cli(self, *arguments, ok=True, cwd=None, stdin=""):
        argv = [self.python, "-m", "codabot", *map(str, arguments)]
        done = subprocess.run(
            argv, cwd=cwd or self.repo, env=self.env, input=stdin, capture_output=True, text=True
        )
        assert ok is None or (done.returncode == 0) == ok, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, cwd=None, ok=True):
        return json.loads(self.cli(*arguments, "--json", cwd=cwd, ok=ok).stdout)

    def start(self, *arguments, slack=True, wait=True, launcher=("-m", "codabot")):
        """Start the bot, with an open and idle pipe as its stdin."""
        env = self.env | (self.slack.environment if slack else {})
        with (self.folder / "bot.out").open("w") as output:
            self.bot = subprocess.Popen(
                [self.python, *launcher, "start", *arguments],
                cwd=self.repo,
                env=env | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        for sign in ["Serving", *["Connected to Slack"] * slack] * wait:
            until(lambda sign=sign: sign in self.output or self.bot.poll() is not None, lambda: self.output)
            assert self.bot.poll() is None, self.output
        return self.bot

    def stop(self, number=signal.SIGINT):
        self.bot.send_signal(number)
        self.bot.communicate(timeout=60)

    def kill(self):
        self.stop(signal.SIGKILL)

    @property
    def output(self):
        path = self.folder / "bot.out"
        return path.read_text() if path.exists() else ""

    def processes(self):
        """What this world's runs have started: each carries its run's folder in its environment."""
        found = []
        for process in psutil.process_iter():
            try:
                run = process.environ().get("CODA_RUN", "")
                leaving = Path(run, "exit.json").exists() and process.cmdline()[-1:] == [
                    run
                ]  # its supervisor
                if run.startswith(f"{self.folder}{os.sep}") and not leaving and process.cmdline():
                    found.append(process)
            except (psutil.Error, OSError):
                continue
        return found

    def _end_processes(self):
        if self.bot and self.bot.poll() is None:
            self.kill()
        for process in self.processes():
            try:
                process.kill()
            except psutil.Error:
                continue

    # Tasks

    def repo_state(self, repo=None):
        return self.state / "repos" / repo_key((repo or self.repo).resolve())

    def journals(self, repo=None):
        found = (journal.read(path)[0] for path in (self.repo_state(repo) / "journals").glob("*.jsonl"))
        return sorted(filter(None, found), key=lambda entries: entries[0].id)

    def tasks(self, repo=None):
        """Oldest first, straight from the journals."""
        return [replay.fold(self.repo_state(repo).name, entries) for entries in self.journals(repo)]

    @property
    def task(self):
        return until(self.tasks, lambda: f"a task\n{self.output}")[-1]

    def entries(self, kind=None, index=-1):
        return [entry for entry in self.journals()[index] if kind in (None, entry.type)]

    def until(self, condition, index=-1):
        """Wait for a task to have a status, or to satisfy a function. A block that isn't awaited fails."""

        def reached():
            if not (tasks := self.tasks())[index:]:
                return None
            task = tasks[index]
            if condition(task) if callable(condition) else task.status == condition:
                return task
            assert task.block is None or callable(condition), f"{task.block}\n{self.output}"
            return None

        return until(reached, lambda: f"{condition}: {self.tasks()}\n{self.output}")

    def card(self, having="", index=-1):
        """A task's card, once it has this text or button."""

        def showing():
            task = self.tasks()[index] if self.tasks()[index:] else None
            message = task and task.card and self.slack.posted[task.card.ts]
            return message if message and (having in message.buttons or having in message.content) else None

        shown = self.slack.messages
        return until(
            showing, lambda: f"a card with {having!r}: {[m.content for m in shown()]}\n{self.output}"
        )

    def thread(self, having, index=-1):
        """The first reply in a task's thread that has this text."""
        self.card(index=index)
        card = self.tasks()[index].card
        replies = lambda: [m for m in self.slack.history(card.channel) if m.thread_ts == card.thread]  # noqa: E731
        return until(lambda: [m for m in replies() if having in m.content], f"{having!r} in the thread")[0]

    def whisper(self, having):
        found = lambda: [m for m in self.slack.ephemerals if having in m.content]  # noqa: E731
        return until(found, lambda: f"{having!r} among {[m.content for m in self.slack.ephemerals]}")[-1]

    def ask_in_slack(self, text="make add() add", **where):
        """Ask for a plan, and return the card once it offers Approve."""
        before = len(self.tasks())
        assert self.slack.slash(f"plan {text}", **{"channel": GENERAL} | where).acked
        self.until("review", before)
        return self.card("Approve", before)

    def plan(self, *arguments):
        """Plan in the terminal, and return the task once it waits for approval."""
        self.cli("plan", *(arguments or ["make add() add"]))
        return self.until("review")

    def adopt(self, *options, name="fix-add"):
        """The quickest way to a task that waits for approval: no agent runs."""
        self.write(
            {f"{name}.md": f"# Make add() add ({name})\n\nChange the operator in `calc.py`.\n"}, self.folder
        )
        self.cli("work", *options, self.folder / f"{name}.md")
        return self.until("review")

    def turns(self, step):
        """The model's requests for one step that opened a run: one for each run."""
        return [
            turn for turn in self.model.turns if turn.prompts and step_of(turn) == step and not turn.results
        ]
