"""Whether a task may spend more."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta

from tzlocal import get_localzone

from codabot.config.settings import Budget
from codabot.loop.context import StepContext
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.basics import Usage
from codabot.tasks.records import Wait
from codabot.tasks.task import Task


@dataclass(frozen=True)
class Allowance:
    name: str
    budget: Budget
    spent: Usage
    renews: datetime | None = None

    def reached(self, more: Usage) -> Wait | None:
        spent, budget = self.spent + more, self.budget
        if budget.dollars and spent.dollars >= budget.dollars:
            return Wait("budget", f"{self.name} of ${budget.dollars:,.2f} is used up.", self.renews)
        if budget.tokens and spent.tokens >= budget.tokens:
            return Wait("budget", f"{self.name} of {budget.tokens:,} tokens is used up.", self.renews)
        return None


def allowances(context: StepContext) -> list[Allowance]:
    """Once a person has said to go on, the task gets each budget afresh, for itself."""
    task, budgets = context.task, context.user.budgets
    own, is_renewed = task.usage.since(task.budget_from or Usage()), task.budget_from is not None
    if sharing := _sharing(context.repo, task):
        since = _renewed_at(sharing)
        runs = (run for one in sharing for run in queries.runs(context.repo.tasks, since, one.id))
        own, is_renewed = sum((run.usage for run in runs), Usage()), since is not None
    found = [Allowance("The task's budget", budgets.task, own)]
    if budgets.day.dollars or budgets.day.tokens:
        today = datetime.combine(context.engine.clock().astimezone(get_localzone()), time(), get_localzone())
        runs = (run for repo in context.engine.repos() for run in queries.runs(repo.tasks, since=today))
        spent = own if is_renewed else sum((run.usage for run in runs), Usage())
        renews = None if is_renewed else today + timedelta(days=1)
        found.append(Allowance("Today's budget", budgets.day, spent, renews))
    return found


def was_renewed_for_another_part(repo: Repo, task: Task) -> bool:
    """Whether a person has said to go on, to any task that shares its budget, since it began to wait."""
    since = _renewed_at(_sharing(repo, task))
    return since is not None and since > repo.tasks.entries(task.id)[task.state_position - 1].at


def _sharing(repo: Repo, task: Task) -> list[Task]:
    """A plan in parts has one budget, for the whole and all its parts. Empty for any other task."""
    if not (task.stack.parent or task.stack.parts):
        return []
    whole = repo.tasks.get(task.stack.parent) if task.stack.parent else task
    return [whole, *queries.parts_of(repo.tasks, whole.id)]


def _renewed_at(tasks: list[Task]) -> datetime | None:
    return max((task.budget_renewed_at for task in tasks if task.budget_renewed_at), default=None)


def reached(all_: list[Allowance], more: Usage) -> Wait | None:
    return next(filter(None, (allowance.reached(more) for allowance in all_)), None)


def dollars_left(all_: list[Allowance]) -> float | None:
    return min((a.budget.dollars - a.spent.dollars for a in all_ if a.budget.dollars), default=None)
