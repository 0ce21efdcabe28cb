"""An installation that runs in the test's own process, with Python functions in place of the agent CLIs.

Git, the journals, SQLite, `setup` and the checks with their sandbox are all real.
"""

import contextlib
import json
import os
import subprocess
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import msgspec
from click.testing import CliRunner

from codabot.agents.agent import AgentRequest
from codabot.cli.main import main
from codabot.cli.wiring import build_service
from codabot.demo.model_server import Answer
from codabot.git.repository import Repository
from codabot.loop import driver, verdict
from codabot.loop.host import LocalHost
from codabot.loop.job import ARTIFACTS, Job
from codabot.runner import process
from codabot.runner.supervisor import point_git
from codabot.service import requests
from codabot.service.decisions import TaskActions
from codabot.tasks import events
from tests.support import answers, durable_writes
from tests.support.world import FIXED, World


class Crash(BaseException):
    """The process dies here. No `except Exception` in the product catches it."""


class ScriptFailed(BaseException):
    """One of the test's own functions raised, which the loop must not turn into a blocked task."""


@dataclass
class AgentRun:
    """What an agent's function is given. `number` counts the runs of this step, from 1."""

    step: str
    number: int
    tree: Path
    prompt: str
    call: AgentRequest
    artifacts: Path
    written: list[Path] = field(default_factory=list)
    said: list[str] = field(default_factory=list)

    def say(self, text):
        """Add a message to the run's log."""
        self.said.append(text)

    def write(self, files):
        """Write files as an agent's editing tool does, which reports them. None deletes one."""
        for name, text in files.items():
            path = self.tree / name
            if text is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                self.written.append(path)


def writes(*edits, **fields):
    """A Work function that makes the first edits in its first run, and so on. The last are repeated."""

    def work(run):
        run.write(edits[min(run.number, len(edits)) - 1])
        return answers.work(**fields)

    return work


def in_turn(*replies):
    """A function that gives the first answer in its first run, and so on. The last is repeated."""
    return lambda run: replies[min(run.number, len(replies)) - 1]


class Local(World):
    """`agents` maps each step to its answer, or to a function from an `AgentRun` to the answer.

    An answer is an `Answer`, or plain text for a run that gives none. `cli` runs a command with a new
    service, as a terminal would. The other way in is `act`, which only records, and then `drive`.

    To be a person in the middle of a run, call `act`, `git` or `write` from an agent's function, or from
    `on_job(job, tree)`, which is called as each `setup` command and check starts.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.agents = {step: moves[-1] for step, moves in self.plays.items()}
        self.agents["work"] = writes({"calc.py": FIXED})
        self.on_job = lambda job, tree: None
        self._runs = []
        self._service = None
        self.enter_context(mock.patch.dict(os.environ, self.env))
        self.enter_context(mock.patch("tempfile.tempdir", self.env["TMPDIR"]))  # or it stays for later tests
        self.enter_context(mock.patch("codabot.config.secrets._known", ()))
        self.enter_context(mock.patch("codabot.loop.host.LocalHost", self._host))

    def runs(self, step=None):
        return [run for run in self._runs if step in (None, run.step)]

    def cli(self, *arguments, ok=True, cwd=None, stdin=""):
        with contextlib.chdir(cwd or self.repo):
            done = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert ok is None or (done.exit_code == 0) == ok, f"{done.exit_code}\n{done.stdout}\n{done.stderr}"
        return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)

    # The service

    @property
    def service(self):
        self._service = self._service or build_service(Repository.around(self.repo))
        return self._service

    def restart(self):
        """Forget all that is in memory. The next use makes a new service and a new host."""
        self._service = None

    def get(self, task=None):
        """A task as it is now: the given one, or else the newest."""
        return self.service.repo().tasks.get((task or self.task).id)

    def act(self, task=None):
        """The owner's actions on a task, as in `local.act().cancel()`."""
        return TaskActions(self.service, self.service.local_actor(), self.service.repo(), self.get(task))

    def drive(self, task=None):
        """Take a task as far as it can go, and return it."""
        driver.drive(self.service.engine, self.service.repo(), (task or self.task).id)
        return self.get(task)

    def adopt(self, *options, name="fix-add"):
        file = self.folder / f"{name}.md"
        file.write_text(f"# Make add() add ({name})\n\nChange the operator in `calc.py`.\n")
        service, quick = self.service, "--quick" in options
        return self.drive(
            requests.adopt(service, service.local_actor(), service.repo(), file, None, quick=quick)
        )

    def approve(self, task=None):
        return self.drive(self.act(task).approve())

    def take(self, task=None):
        """Take a task over, and return its worktree."""
        taken = self.act(task).take()
        return driver.release_to_user(self.service.engine, self.service.repo(), taken.id)[1]

    def request_verify(self, task=None):
        actor = self.service.local_actor()
        return self.service.repo().tasks.append((task or self.task).id, events.VerifyRequested(), actor)

    def judge(self, task=None):
        return verdict.judge(self.service.repo(), self.get(task))

    def worktree(self, task=None):
        return self.service.repo().worktree_path((task or self.task).id)

    # Crashes

    @contextlib.contextmanager
    def at_each_write(self, function):
        """Call `function(point)` before and after each durable write. A `Crash` from it ends the block.

        A point is text such as `after git update-ref branch._update < ...`. The service is then restarted.
        """

        @contextlib.contextmanager
        def around(label):
            _call(function, f"before {label}")
            yield
            _call(function, f"after {label}")

        try:
            with durable_writes.intercepted(around):
                yield
        except Crash:
            self.restart()

    @contextlib.contextmanager
    def crashing_at(self, *words):
        """Crash at the first point that has all these words in it. There must be one."""
        seen = []

        def crash(point):
            seen.append(point)
            if all(word in point for word in words):
                raise Crash

        with self.at_each_write(crash):
            yield
            raise AssertionError("\n".join([f"No point has {words}. There were:", *seen]))

    def _host(self, settings, **options):
        return ScriptedHost(self, settings, **options)

    def _answer(self, folder, job, tree):
        """Run the step's function, and return the lines that its CLI would have printed."""
        step, prompt = folder.name.rpartition("-")[2], (folder / "stdin").read_text()
        (artifacts := folder / ARTIFACTS).mkdir(exist_ok=True)
        self._runs.append(run := AgentRun(step, len(self.runs(step)) + 1, tree, prompt, job.call, artifacts))
        agent = self.agents[step]
        return OUTPUT[job.call.agent](run, _call(agent, run) if callable(agent) else agent)


class ScriptedHost(LocalHost):
    """Runs shell jobs as `LocalHost` does. An agent's run leaves the same files as a real one."""

    def __init__(self, local, settings, **options):
        super().__init__(settings, **options)
        self._local = local

    def agents(self, repository):
        return list(OUTPUT)

    def run(self, folder, worktree, watch):
        if process.read_exit(folder) is None and not (folder / "stop").exists():
            job = Job.read(folder)
            if job.call:
                self._run_agent(folder, job, worktree, watch)
            else:
                _call(self._local.on_job, job, worktree.path)
                if watch():
                    process.request_stop(folder)
        return super().run(folder, worktree, watch)

    def _run_agent(self, folder, job, worktree, watch):
        """If the function raises, the run is lost, as when the machine goes down."""
        tree, pointers, ended = str(worktree.path), None, process.Exit(None, "lost")
        if worktree.exists:
            worktree.renew_private_git()
            pointers = process.GitPointers(
                str(worktree.private_git), str(worktree.directory), worktree.path.stat().st_ino
            )
            point_git(tree, pointers.inode, pointers.during)
        command = process.Command([job.call.agent], tree, job.time_limit, git_pointers=pointers)
        (folder / "command.json").write_bytes(msgspec.json.encode(command))
        try:
            lines = self._local._answer(folder, job, worktree.path)
            stopped = watch()
            said = lines[:-1] if stopped else lines
            (folder / "stdout").write_text("".join(f"{json.dumps(line)}\n" for line in said))
            ended = process.Exit(None, "stopped") if stopped else process.Exit(0, "exited")
        finally:
            if pointers:
                point_git(tree, pointers.inode, pointers.after)
            process.write_exit(folder, ended)


def _call(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        raise ScriptFailed(repr(error)) from error


def _claude_output(run, answer):
    edits = [{"type": "tool_use", "name": "Edit", "input": {"file_path": str(path)}} for path in run.written]
    messages = [{"type": "text", "text": text} for text in run.said]
    result = {"structured_output": answer.obj} if isinstance(answer, Answer) else {"result": answer}
    return [
        {"type": "system", "subtype": "init", "session_id": run.call.resume or str(uuid.uuid4())},
        {"type": "assistant", "message": {"id": "m", "content": edits + messages}},
        {"type": "result", "subtype": "success", "is_error": False, **result},
    ]


def _codex_output(run, answer):
    edits = {"type": "file_change", "changes": [{"path": str(path)} for path in run.written]}
    text = json.dumps(answer.obj) if isinstance(answer, Answer) else answer or ""
    return [
        {"type": "thread.started", "thread_id": run.call.resume or str(uuid.uuid4())},
        {"type": "item.completed", "item": edits},
        *(
            {"type": "item.completed", "item": {"type": "agent_message", "text": t}}
            for t in [*run.said, text]
        ),
        {"type": "turn.completed", "usage": {}},
    ]


OUTPUT = {"claude": _claude_output, "codex": _codex_output}
