"""Whether a task may spend more."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta

from tzlocal import get_localzone

from codabot.config.settings import Budget
from codabot.loop.context import StepContext
from codabot.state import queries
from codabot.tasks.basics import Usage
from codabot.tasks.records import Wait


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
    own = task.usage.since(task.budget_from or Usage())
    found = [Allowance("The task's budget", budgets.task, own)]
    if budgets.day.dollars or budgets.day.tokens:
        today = datetime.combine(context.engine.clock().astimezone(get_localzone()), time(), get_localzone())
        runs = (run for repo in context.engine.repos() for run in queries.runs(repo.tasks, since=today))
        spent = own if task.budget_from else sum((run.usage for run in runs), Usage())
        renews = None if task.budget_from else today + timedelta(days=1)
        found.append(Allowance("Today's budget", budgets.day, spent, renews))
    return found


def reached(all_: list[Allowance], more: Usage) -> Wait | None:
    return next(filter(None, (allowance.reached(more) for allowance in all_)), None)


def dollars_left(all_: list[Allowance]) -> float | None:
    return min((a.budget.dollars - a.spent.dollars for a in all_ if a.budget.dollars), default=None)
