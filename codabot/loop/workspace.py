"""Gets a task's worktree ready for a step, runs commands in it, and commits what is there."""

import hashlib
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from codabot.git.included import remember_secrets
from codabot.git.repository import Base, Repository
from codabot.git.worktree import Worktree
from codabot.loop import paperwork
from codabot.loop.answers import clean
from codabot.loop.host import Job
from codabot.loop.repo import Repo
from codabot.loop.turn import Interrupted, Turn
from codabot.model import Change, CodaError
from codabot.runner import process

OUTPUT_BYTES = 12_000
LOST_RUNS = 3
MANIFEST = re.compile(
    r"""[\t/](package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[\w.-]*\.txt|Pipfile|go\.mod|Cargo\.toml
    |Gemfile|composer\.json|[\w-]+\.lock|[\w-]+-lock\.(json|yaml))$""",
    re.VERBOSE,
)
SENSITIVE = re.compile(
    r"""(^|/)(
      \.github/(workflows|actions)/ | \.(circleci|buildkite|ci|husky|coda|claude|codex)/
    | (conftest\.py|pytest\.ini|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml|\.?ruff\.toml|\.?mypy\.ini
      |\.coveragerc|package\.json|Makefile|justfile|Jenkinsfile|phpunit\.xml|\.rspec|\.mcp\.json)$
    | (\.gitlab-ci|\.travis|\.golangci|\.pre-commit-config
      |azure-pipelines|bitbucket-pipelines|\.?codecov)\.ya?ml$
    | (jest|vitest|playwright|cypress|eslint|karma)\.conf(ig)?\.\w+$ | \.(mocharc|eslintrc|nycrc)[\w.]*$
    )""",
    re.VERBOSE,
)
"""Files that decide what the checks and CI test, or what an agent may do."""


@dataclass(frozen=True)
class Outcome:
    ok: bool
    output: str
    ran: bool = True
    """False if the command wasn't found, or never finished."""


class CommandFailed(CodaError):
    """One of the repo's own commands failed in a way that is not the agent's to fix."""

    def __init__(self, cause: str, output: str) -> None:
        super().__init__(cause, "Mend that, or its entry in .coda/config.yaml, then retry.")
        self.output = output


def choose_base(turn: Turn) -> Base:
    """Fetch, and find the commit that the task should build on now."""
    task, seconds = turn.task, turn.seconds("git")
    turn.doing("Fetching the base")
    if task.from_branch:
        return turn.git.fresh_branch(task.from_branch, seconds)
    return turn.git.fresh_base(turn.settings.base_branch, seconds)


def record_base(turn: Turn, base: Base) -> None:
    task = turn.task
    if base != Base(task.base_branch, task.base_sha, task.offline):
        turn.record("base_chosen", base_branch=base.branch, base_sha=base.sha, offline=base.offline)


def open_to_read(turn: Turn) -> None:
    """Before approval, a worktree is detached: the branch only ever gets what codabot commits."""
    if not turn.task.base_sha:
        record_base(turn, choose_base(turn))
    if not turn.worktree.exists:
        turn.worktree.open(turn.task.base_sha)


def open_on_branch(turn: Turn) -> None:
    if turn.worktree.reached("branch"):
        return
    turn.branch.refuse_if_in_use()
    if (tip := turn.branch.tip or (turn.task.change and turn.task.change.head)) is None:
        raise CodaError(
            f"The branch {turn.task.branch} was deleted.", "Restore it, or cancel and plan again."
        )
    turn.branch.move(tip)
    turn.worktree.open(tip, turn.task.branch)
    turn.worktree.mark("branch")


def open_to_run(turn: Turn) -> None:
    """For the checks. Work's sandbox has no network, so dependencies that it added are installed here."""
    open_on_branch(turn)
    set_up(turn, turn.worktree)
    if turn.settings.setup and not turn.worktree.reached(stage := _manifests(turn.worktree)):
        _run_setup(turn, turn.worktree, "setup-again", keep_edits=True)
        turn.worktree.mark(stage)


def set_up(turn: Turn, worktree: Worktree, name: str = "setup") -> None:
    """Once in a worktree: bring in what git alone doesn't, and run the repo's `setup`."""
    if not worktree.reached("furnished"):
        turn.engine.host.furnish(worktree, turn.seconds("setup"))
        worktree.mark("furnished")
    if worktree.reached("setup"):
        return
    _run_setup(turn, worktree, name, keep_edits=False)
    worktree.mark("setup")


def _manifests(worktree: Worktree) -> str:
    """A name for the present state of the files that say what to install."""
    rows = worktree.git.names("ls-files", "-z", "--stage")
    listed = "".join(row for row in rows if MANIFEST.search(row))
    return f"installed-{hashlib.sha256(os.fsencode(listed)).hexdigest()[:16]}"


def _run_setup(turn: Turn, worktree: Worktree, name: str, *, keep_edits: bool) -> None:
    """What a first setup does to tracked files, such as a lock file, is no part of the task."""
    born = (worktree.directory / "coda-open").stat().st_mtime_ns % 16**6  # a new worktree, new runs
    for number, command in enumerate(turn.settings.setup, 1):
        outcome = run_shell(turn, worktree, f"{name}-{born:06x}-{number}", command, "setup", number - 1)
        if not keep_edits:
            worktree.discard_edits()
        if not outcome.ok:
            raise CommandFailed(f"Setup failed: `{command}`.", outcome.output)
    if turn.settings.setup:
        worktree.snapshot()
        worktree.mark(_manifests(worktree))


def remember_copied_secrets(repo: Repo) -> None:
    remember_copied_secrets_of(repo.git)


def remember_copied_secrets_of(repository: Repository) -> None:
    remember_secrets(repository)


def run_shell(
    turn: Turn, worktree: Worktree, name: str, command: str, limit: str, after: int | None = None
) -> Outcome:
    """Run a command under the supervisor. Within one step, a name stands for one run, however often asked.

    A setup command says how many others it comes `after`.
    """
    task = turn.task
    turnstile = (
        None if limit == "setup" or turn.settings.parallel_checks else turn.repo.folder / "checks.lock"
    )
    job = Job(
        turn.seconds(limit),
        shell=command,
        turnstile=turnstile and str(turnstile),
        variables=turn.variables,
        setup=turn.settings.setup[:after],
        setup_limit=turn.seconds("setup"),
        sets_up=after is not None,
    )
    turn.doing(f"Running {command}")
    for attempt in itertools.count(1):
        folder = turn.repo.runs_of(task.id) / f"{task.step_position:03}-{name}-{attempt}"
        if not (folder / "job.json").exists():
            _leave_out_strays(worktree, folder, before=True)
            job.write(folder)
        ended = turn.engine.host.run(folder, worktree, turn.should_stop)
        _leave_out_strays(worktree, folder, before=False)
        if ended.ended not in ("stopped", "lost"):
            break
        if turn.should_stop():
            raise Interrupted
        if ended.ended == "lost" and attempt >= LOST_RUNS:
            raise CodaError(f"`{command}` was killed {attempt} times.", "See what ends it, then retry.")
    output = process.tail(folder / "stdout", OUTPUT_BYTES) or process.tail(folder / "stderr")
    output = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", output).replace(f"{worktree.path}/", "")
    if ended.ended != "exited":
        output += f"\n[Stopped: it ran past its limit of {job.time_limit:.0f} seconds, or printed too much.]"
    return Outcome(ended.ok, clean(output), ended.ended == "exited" and ended.code not in (126, 127))


def _leave_out_strays(worktree: Worktree, folder: Path, *, before: bool) -> None:
    """What is untracked before a command is someone's work, and is staged. What it adds is its litter."""
    if before:
        worktree.snapshot()
    elif worktree.exists and not (folder / "swept").exists():
        worktree.leave_out(worktree.untracked())
        (folder / "swept").touch()


def commit_work(turn: Turn, message: str | None, parent: str | None = None) -> str:
    """Commit the worktree. An unpushed work commit of this task is replaced, which keeps history short.

    With no `message`, the replaced commit's is kept. Commits made since `parent` are folded in.
    """
    task, worktree, git = turn.task, turn.worktree, turn.git
    worktree.attach(task.branch)
    tree, parent, merging = worktree.snapshot(), parent or worktree.head, worktree.merging
    if merging is None and tree == git.resolve(f"{parent}^{{tree}}"):
        turn.branch.move(parent)
        return parent
    parents, text = [parent, *filter(None, [merging])], message and paperwork.commit_message(task, message)
    if merging is None and _is_amendable(turn, parent):
        parents = git.git("rev-parse", f"{parent}^@").split()
        text = text or git.git("log", "-1", "--format=%B", parent)
    sha = turn.branch.commit(tree, parents, text or paperwork.commit_message(task, task.title))
    if merging:
        worktree.end_merge()
    return sha


def _is_amendable(turn: Turn, sha: str) -> bool:
    """This task's latest work commit, if no other branch, here or on the remote, has it."""
    task, git = turn.task, turn.git
    if task.change is None or task.change.head != sha:
        return False
    refs = ("refs/heads", "refs/remotes", "refs/tags")
    holders = git.git("for-each-ref", "--format=%(refname)", "--contains", sha, *refs).split()
    own = turn.repo.paperwork(task)
    return holders == [turn.branch.ref] and any(file.path not in own for file in git.changes(f"{sha}^", sha))


def refuse_inner_changes(turn: Turn) -> None:
    if inner := turn.worktree.inner_changes():
        raise CodaError(
            f"There are changes inside {', '.join(inner)}, a repo of its own, which this branch can't hold.",
            f"They are still in {turn.worktree.path}. Push them and retry, or retry with a note.",
        )


def measure(turn: Turn, head: str, summary: str) -> Change:
    """The change itself, without codabot's own files."""
    own = turn.repo.paperwork(turn.task)
    files = [file for file in turn.git.changes(turn.task.base_sha, head) if file.path not in own]
    return Change(
        summary=summary,
        head=head,
        files=len(files),
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        sensitive=[clean(file.path) for file in files if SENSITIVE.search(file.path)],
    )


def diff(turn: Turn) -> str:
    return clean(turn.git.diff(turn.task.base_sha, turn.worktree.head, turn.repo.paperwork(turn.task)))
