"""Looking at tasks: lists, diffs, logs and what they cost. Callers have checked who is asking."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from codabot.config.secrets import redact
from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.errors import NotFound
from codabot.tasks.records import Plan
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED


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
    remember_secrets(repo.git)
    return redact(repo.git.diff(task.base_sha, task.change.head, repo.generated_paths(task)))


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
