"""How the Work of each agent and model has turned out, from the journals of this device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from codabot.loop.repo import Repo
from codabot.loop.verdict import by_results
from codabot.service import wording
from codabot.state import queries
from codabot.tasks import events, replay
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task
from codabot.tasks.workflows import Step
from codabot.transcripts.api import Transcripts

LATEST_TASKS = 300
"""Of each repo. Older ones say little about today's models, and each journal is replayed."""


@dataclass
class Score:
    """One agent's and model's results. A rate is two counts, and `model` is None for an unknown default."""

    agent: AgentName
    model: str | None
    tasks: int = 0
    """The tasks that it did Work on. A task that changed hands counts for each."""
    first_try: int = 0
    """Of the `judged`, those that ended verified with no fix round and no block."""
    judged: int = 0
    """Those whose first try has an outcome. A task that no check could verify has none."""
    fix_rounds: int = 0
    p1s: int = 0
    """The distinct P1 findings in the tasks that were `reviewed`."""
    reviewed: int = 0
    completed: int = 0
    landed: int = 0
    reverted: int = 0
    usage: Usage = field(default_factory=Usage)
    """What its Work runs used. `priced` tasks reported dollars, and `counted` ones tokens."""
    priced: int = 0
    counted: int = 0
    seconds: float = 0

    @property
    def name(self) -> str:
        return f"{wording.AGENT_LABELS[self.agent]} ({self.model or 'default model'})"

    @property
    def cost_per_task(self) -> str:
        """An average over the tasks that reported a figure, so that the others don't count as free."""
        used = self.usage
        if not (self.priced or self.counted):
            return "unknown"
        tokens = used.tokens // self.counted if self.counted else 0
        dollars = used.dollars / self.priced if self.priced else 0
        return wording.cost(Usage(tokens, 0, 0, 0, dollars, used.estimated, used.partial))

    @property
    def cost_basis(self) -> str:
        """Says how many tasks are behind the cost, where that isn't all of them."""
        counts = {"dollars": self.priced, "tokens": self.counted}
        return ", ".join(
            f"{what} from {n:,} of {self.tasks:,}" for what, n in counts.items() if 0 < n < self.tasks
        )

    @property
    def time_per_task(self) -> str:
        return wording.span(timedelta(seconds=self.seconds / self.tasks))

    @property
    def sentence(self) -> str:
        parts = [
            f"verified at the first try {rate(self.first_try, self.judged)}" if self.judged else "",
            wording.count(self.fix_rounds, "fix round"),
            f"{wording.count(self.p1s, 'P1')} in {self.reviewed:,} reviewed" if self.reviewed else "",
            f"landed {rate(self.landed, self.completed)}" if self.completed else "",
            f"reverted {rate(self.reverted, self.landed)}" if self.landed else "",
            f"for each task, time {self.time_per_task} and cost {self.cost_per_task}",
            self.cost_basis,
        ]
        return f"{self.name}, {wording.count(self.tasks, 'task')}: {'; '.join(filter(None, parts))}."


def rate(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.0%})"


@dataclass
class _Share:
    """One agent's and model's part in one task."""

    first_try: bool | None = None
    fix_rounds: int = 0
    p1s: set[str] | None = None
    completed: bool = False
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0


_Worker = tuple[AgentName, str | None]


def scores(archive: Transcripts, repos: Sequence[Repo]) -> list[Score]:
    """The most used first."""
    found: dict[_Worker, Score] = {}
    for repo in repos:
        worked = (
            "SELECT plan_id FROM agent_runs WHERE task_type = 'work' GROUP BY 1 ORDER BY max(started_at) DESC"
        )
        ids = [row[0] for row in repo.tasks.select(f"{worked} LIMIT ?", [LATEST_TASKS])]
        sessions = (
            "SELECT DISTINCT json_extract(metadata, '$.session.id') FROM agent_runs WHERE task_type = 'work'"
        )
        models = archive.models([row[0] for row in repo.tasks.select(sessions) if row[0]])
        reverted = _reverted(repo)
        for task_id in ids:
            task, shares = _shares(repo, queries.latest_events(repo.tasks, queries.ALL, task_id), models)
            for worker, share in shares.items():
                _add(
                    found.setdefault(worker, Score(*worker)),
                    share,
                    task,
                    bool(reverted & {task_id, task.stack.parent}),
                )
    return sorted(found.values(), key=lambda score: (-score.tasks, score.name))


def _reverted(repo: Repo) -> set[str]:
    rows = repo.tasks.select(
        "SELECT json_extract(state, '$.delivery.reverts') FROM tasks"
        " WHERE instr(id, '-revert') AND json_extract(state, '$.delivery.merged')"
    )
    return {row[0] for row in rows if row[0]}


def _add(score: Score, share: _Share, task: Task, is_reverted: bool) -> None:
    score.tasks += 1
    score.judged += share.first_try is not None
    score.first_try += bool(share.first_try)
    score.fix_rounds += share.fix_rounds
    score.reviewed += share.p1s is not None
    score.p1s += len(share.p1s or ())
    score.completed += share.completed
    score.landed += share.completed and task.delivery.merged
    score.reverted += share.completed and task.delivery.merged and is_reverted
    score.usage += share.usage
    score.priced += share.usage.dollars > 0
    score.counted += share.usage.tokens > 0
    score.seconds += share.seconds


def _shares(
    repo: Repo, entries: Sequence[Entry], models: dict[str, str]
) -> tuple[Task, dict[_Worker, _Share]]:
    """Each outcome goes to whoever did Work last. A run in which no model answered counts for nobody."""
    task = replay.fold(repo.key, entries[:1])
    shares: dict[_Worker, _Share] = defaultdict(_Share)
    share, just_worked, is_first_try = None, False, True
    for entry in entries[1:]:
        event, run, step = entry.event, task.run, task.step
        replay.apply(task, entry)
        if isinstance(event, events.AgentFinished) and run and run.step is Step.WORK:
            has_counts = event.usage.tokens > 0 or event.usage.partial
            if just_worked := event.heard and (has_counts or event.status != "failed"):
                used = models.get(event.session.id) if event.session else None
                share = shares[run.agent, _model(run.model, used)]
                share.usage += event.usage
                share.seconds += event.seconds
        if share is None:
            continue
        if step is Step.REVIEW and isinstance(event, events.Results) and event.findings is not None:
            share.p1s = (share.p1s or set()) | {f.title for f in event.findings if f.severity == "P1"}
        is_fix_round = isinstance(event, events.FixRequested) and not event.free
        share.fix_rounds += is_fix_round
        # Other blocks, such as a failed `setup` or a reviewer that is signed out, are not its doing.
        is_own_block = isinstance(event, events.TaskBlocked) and (
            bool(event.message) or event.block.for_work or (step is Step.WORK and just_worked)
        )
        if is_first_try and (is_fix_round or is_own_block):
            share.first_try, is_first_try = False, False
        if isinstance(event, events.TaskCompleted) and not any(one.completed for one in shares.values()):
            verdict = by_results(task)[0]
            if is_first_try and verdict != "unverified":
                share.first_try = verdict == "verified"
            share.completed, is_first_try = True, False
    return task, shares


def _model(asked: str | None, used: str | None) -> str | None:
    """The name in the session's transcript, which a default or an alias such as `opus` stands for.

    A transcript names only the session's last model, so another one that was asked for keeps its own name.
    """
    return used if used and (not asked or asked.lower() in used.lower()) else asked
