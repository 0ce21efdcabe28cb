"""Looking at tasks: lists, diffs, logs and what they cost. Callers have checked who is asking."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from codabot.config.secrets import redact
from codabot.loop.repo import Repo
from codabot.model import ENDED, AgentName, NotFound, Plan, Task, Usage
from codabot.state import queries

LOG_BYTES = 2_000_000


def tasks(repos: Sequence[Repo], ended: int) -> list[tuple[Repo, Task]]:
    """Every open task, those that wait for a person first, and then the latest that have ended."""
    going = [(repo, task) for repo in repos for task in queries.open_tasks(repo.tasks)]
    past = [(repo, task) for repo in repos for task in queries.with_status(repo.tasks, ENDED, ended)]
    going.sort(key=lambda pair: (pair[1].found, not pair[1].needs_person, pair[1].created_at))
    past.sort(key=lambda pair: pair[1].updated_at, reverse=True)
    return going + (past if ended == queries.ALL else past[:ended])


def revisions(repo: Repo, task: Task) -> list[Plan]:
    plans = (entry.data["plan"] for entry in repo.tasks.entries(task.id) if entry.data.get("plan"))
    return [Plan(plan["body"], plan["hash"], plan["revision"], plan["summary"]) for plan in plans]


def plan_changes(old: Plan, new: Plan) -> str:
    """The lines that a revision removed and added."""
    lines = difflib.unified_diff(old.body.splitlines(), new.body.splitlines(), n=0, lineterm="")
    return "\n".join(
        f"{line[0]} {line[1:]}" for line in list(lines)[2:] if line[0] in "+-" and line[1:].strip()
    )


def diff(repo: Repo, task: Task) -> str:
    """The change itself, without the plan and the note."""
    if task.change is None:
        raise NotFound(f"{task.id} has changed nothing yet.", "There is a diff once Work has finished.")
    from codabot.loop.workspace import remember_copied_secrets

    remember_copied_secrets(repo)
    return redact(repo.git.diff(task.base_sha, task.change.head, repo.paperwork(task)))


def run_folders(repo: Repo, task: Task) -> list[Path]:
    """Agent runs, setup and checks, oldest first."""
    jobs = repo.runs_of(task.id).glob("*/job.json")
    return [job.parent for job in sorted(jobs, key=lambda job: (job.stat().st_mtime_ns, job))]


def log(repo: Repo, task: Task) -> Iterator[str]:
    """What each run said and did, for people."""
    from codabot.agents.output import Output
    from codabot.agents.roster import AGENTS
    from codabot.loop.host import Job
    from codabot.loop.workspace import remember_copied_secrets
    from codabot.runner import process

    remember_copied_secrets(repo)
    for folder in run_folders(repo, task):
        job, ended = Job.read(folder), process.read_exit(folder)
        step = folder.name.split("-")[1].capitalize()
        where = f" (on {worker})" if (worker := process.tail(folder / "worker")) else ""
        yield redact(f"── {step}: {AGENTS[job.call.agent].label if job.call else job.shell}{where}")
        if job.call:
            lines = list(Output(AGENTS[job.call.agent], folder).transcript())
            lines += [process.tail(folder / "stderr")] * bool(ended and not ended.ok)
        else:
            lines = [process.tail(folder / "stdout", LOG_BYTES)]
        for text in filter(None, lines):
            yield from redact(text).replace(f"{repo.worktree_path(task.id)}/", "").splitlines()
        if ended and not ended.ok:
            yield f"[{f'exit code {ended.code}' if ended.ended == 'exited' else ended.ended}]"


@dataclass(frozen=True)
class Spending:
    day: date
    repo: str
    agent: AgentName
    runs: int
    usage: Usage


def spending(repos: Sequence[Repo], since: datetime) -> list[Spending]:
    """By local day, repo and agent, newest first."""
    groups: dict[tuple[date, str, AgentName], list[Usage]] = defaultdict(list)
    for repo in repos:
        for run in queries.runs(repo.tasks, since):
            if run.completed_at:
                groups[run.completed_at.astimezone().date(), repo.name, run.agent_type].append(run.usage)
    return [
        Spending(*key, len(used), sum(used, Usage())) for key, used in sorted(groups.items(), reverse=True)
    ]
