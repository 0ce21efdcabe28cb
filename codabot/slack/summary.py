"""Several tasks in one message or view: decisions with their buttons, and news in brief.

The decisions are drawn from the tasks as they are now. The news stays as it was when it was written.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from codabot.alerts import triggers
from codabot.service import choices, wholes, wording
from codabot.service.landing import shown_as
from codabot.service.reports import Asked, Report
from codabot.service.service import Service
from codabot.service.view import TaskView, view_of, views_of
from codabot.slack import blocks, card
from codabot.slack.blocks import Payload
from codabot.slack.text import code, escape, line, linked
from codabot.tasks import events
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

OPEN = "open_task"
LAND_ALL = "land_all"
APPROVE_ALL = "approve_all"
TITLES_PER_LINE = 4
"""Land all lists bare titles, so it has room for more tasks than a list of news has."""
PHONE_LINE = 42
LINES_KEPT = 15
SETTLED_SHOWN = 8
NOT_SETTLING = (events.Steered, events.FindingDismissed, events.VerifyRequested)


@dataclass(frozen=True)
class Size:
    """How much room a summary takes: the characters about each decision, and the lines of each list of news.

    With `two_buttons`, a plan has only Approve and Read plan. Its title links to its card, which has all.
    """

    characters: int
    lines: int
    two_buttons: bool = False


CROWDED = Size(130, 3, two_buttons=True)
SIZES = (Size(7000, 15), Size(1000, 8), Size(300, 5), Size(130, 3), CROWDED, Size(0, 2, two_buttons=True))
"""From the largest to the smallest."""
SMALLEST = Size(0, 0, two_buttons=True)


@dataclass(frozen=True)
class Group:
    """A list under a heading.

    Each of `asked` is a task's reference, a kind and a position. Each of `lines` is escaped text, and the
    reference of a task to open. Each of `ready` is the reference and commit of a task for Land all.
    """

    heading: str
    asked: list[tuple[str, str, int]] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    total: int = 0
    ready: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Summary:
    """A message about several tasks. `text` is what a notification shows. `tonight` offers Run tonight."""

    text: str
    title: str = ""
    lead: str = ""
    groups: list[Group] = field(default_factory=list)
    footer: str = ""
    tonight: bool = False
    is_live: bool = True
    """It is redrawn as its tasks change, which an ephemeral message can't be."""
    with_ids: bool = False

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(reference for group in self.groups for reference, _, _ in group.asked))

    @property
    def ready(self) -> list[str]:
        return [reference for group in self.groups for reference, _ in group.ready]


def ready_to_land(report: Report) -> Group:
    return Group("Ready to land", ready=[(one.task.reference, one.queue.tip) for one in report.ready])


def decisions(heading: str, asked: Iterable[Asked]) -> Group:
    return Group(heading, [(one.task.reference, one.kind, one.position) for one in asked])


def news(service: Service, heading: str, tasks: Sequence[Task]) -> Group:
    def entry(view: TaskView) -> tuple[str, str]:
        task, outcome = view.task, view.outcome
        if heading.startswith("Finished"):
            outcome = outcome.removeprefix("Completed · ")
        elif heading.startswith("Landed"):
            outcome = outcome.removeprefix("Landed · ")
        has_more = view.group == "ended" and (view.open_findings or task.answer or not task.card)
        gap = ": " if len(task.title) + len(outcome) <= PHONE_LINE else "\n"
        return f"• {_name(task)}{gap}_{line(outcome, 240)}_", task.reference if has_more else ""

    views = views_of((service.repo(task.repo), task) for task in tasks[:LINES_KEPT])
    return Group(heading, lines=[entry(view) for view in views], total=len(tasks))


def damaged(report: Report) -> Group:
    lines = [(f":warning: {line(fault, 700)}", "") for fault in report.damaged[:LINES_KEPT]]
    return Group("Damaged", lines=lines, total=len(report.damaged))


def groups(service: Service, report: Report) -> list[Group]:
    notes = [(f"• {line(note.title, 120)}", "") for note in report.notes[:LINES_KEPT]]
    return [
        decisions("Waiting for you", report.waiting),
        news(service, "Landed", report.landed),
        news(service, "Finished", report.finished),
        ready_to_land(report),
        news(service, "Landing queue", report.queued),
        damaged(report),
        news(service, "Running", report.running),
        Group("Notes learned", lines=notes, total=len(report.notes)),
    ]


def tally(report: Report) -> str:
    names = ("landed", "finished", "queued", "damaged", "running")
    counts = {"waiting": len(report.waiting_tasks)} | {name: len(getattr(report, name)) for name in names}
    told = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return told or f"{len(report.ready):,} ready to land"


def message(service: Service, summary: Summary) -> Payload:
    return Payload(summary.text, draw(service, summary, blocks.MESSAGE_BLOCKS, blocks.MESSAGE_WEIGHT))


def draw(service: Service, summary: Summary, most: int, heaviest: int) -> list[Json]:
    """To fit, text is shortened first. Decisions that still don't fit appear once others are settled."""
    asked = [list(_look_up(service, group)) for group in summary.groups]
    count = sum(triggers.still_holds(a.task, a.kind, a.position) for group in asked for a in group)
    settled: dict[tuple[str, int], str] = {}
    views: dict[str, TaskView] = {}
    ready = [one for group in summary.groups for one in _still_ready(service, group)]
    tries = [(size, count) for size in SIZES if count <= most // 2]
    tries += [(CROWDED, shown) for shown in range(min(count - 1, most // 2), 0, -1)]
    for size, shown in [*tries, (SMALLEST, 1), (SMALLEST, 0)]:
        body = [blocks.header(summary.title)] if summary.title else []
        body += blocks.sections(summary.lead)
        sheet = _Sheet(service, summary, size, settled, views)
        for group, found, share in zip(summary.groups, asked, _shares(asked, shown), strict=True):
            if group.ready:
                body += _land_all(group.heading, ready, size.lines * TITLES_PER_LINE)
            else:
                body += sheet.decisions(group, found, share) if found else _lines(group, size.lines)
        if summary.footer:
            body.append(blocks.context(summary.footer))
        if len(body) <= most and blocks.weight(body) <= heaviest:
            break
    body = body[1:] if body[:1] == [{"type": "divider"}] else body
    return body or [blocks.section(summary.text)]


def _look_up(service: Service, group: Group) -> Iterable[Asked]:
    for reference, kind, position in group.asked:
        try:
            yield Asked(service.get(reference)[1], kind, position)
        except CodaError:  # its repo is no longer served, or its journal is damaged
            continue


def _still_ready(service: Service, group: Group) -> list[TaskView]:
    """Those that are ready at the commit that they had when the summary was written."""
    found, commits = [], dict(group.ready)
    for reference in commits:
        with contextlib.suppress(CodaError):
            found.append(service.get(reference))
    views = views_of(found)
    return [one for one in views if one.goes_with_land_all and one.queue.tip == commits[one.task.reference]]


def _land_all(heading: str, ready: list[TaskView], most: int) -> list[Json]:
    """The button lands exactly the tasks that are named above it."""
    if not (shown := ready[:most]):
        return []
    lines = [f"*{heading} ({len(ready):,})*"]
    for one in shown:
        conflicts = " _(conflicts; an agent resolves that)_" if one.task.delivery.conflicts else ""
        lines.append(f"• {line(one.task.title, 60)}{conflicts}")
    if more := len(ready) - len(shown):
        lines.append(f"_and {more:,} more, which move up once these are queued_")
    button = blocks.button(
        "Land all", LAND_ALL, [shown_as(one.task, one.queue.tip) for one in shown], "primary"
    )
    return [{"type": "divider"}, *blocks.sections("\n".join(lines)), *blocks.actions([button])]


def _is_open(asked: Asked) -> bool:
    return triggers.still_holds(asked.task, asked.kind, asked.position)


def _shares(groups: list[list[Asked]], shown: int) -> list[int]:
    """How many decisions each group shows. Earlier groups get more, and each later one at least one."""
    counts, shares = [sum(map(_is_open, group)) for group in groups], []
    for n, count in enumerate(counts):
        shares.append(min(count, shown, max(shown - sum(map(bool, counts[n + 1 :])), 1)))
        shown -= shares[-1]
    return shares


def _lines(group: Group, most: int) -> list[Json]:
    if not group.total:
        return []
    body, run = [], [f"*{group.heading} ({group.total:,})*"] if group.heading else []
    for text, reference in group.lines[:most]:
        if reference:
            body += blocks.sections("\n".join(run))
            body.append(blocks.section(text) | {"accessory": blocks.button("Open", OPEN, reference)})
        run = [] if reference else [*run, text]
    more = group.total - len(group.lines[:most])
    if 0 < more < group.total:
        run.append(f"_and {more:,} more_")
    body += blocks.sections("\n".join(run))
    return [{"type": "divider"}, *body] if group.heading else body


@dataclass(frozen=True)
class _Sheet:
    """Draws decisions at one size."""

    service: Service
    summary: Summary
    size: Size
    settled: dict[tuple[str, int], str]
    """How each decision was settled, once that has been read from its journal."""
    views: dict[str, TaskView]

    def decisions(self, group: Group, asked: list[Asked], share: int) -> list[Json]:
        waiting, done = [a for a in asked if _is_open(a)], [a for a in asked if not _is_open(a)]
        count = f"{len({one.task.reference for one in waiting}):,}" if waiting else "all decided"
        heading = [{"type": "divider"}, blocks.section(f"*{group.heading} ({count})*")]
        body: list[Json] = [*heading] if group.heading else []
        if len(done) > SETTLED_SHOWN:
            body.append(blocks.context(f":heavy_check_mark: {len(done):,} decided"))
        shown = {id(one) for one in waiting[:share]}
        for one in asked:
            if id(one) in shown:
                body += self._open(one)
            elif len(done) <= SETTLED_SHOWN and not _is_open(one):
                body.append(blocks.context(f":heavy_check_mark: {_name(one.task)}", self._settled(one)))
        body += self._approve_all([one.task for one in waiting[:share] if one.kind == "approval"])
        if more := len(waiting) - share:
            then = "which move up as you decide these" if self.summary.is_live else "after these"
            body.append(blocks.context(f"And {more:,} more, {then}."))
        return body

    def _approve_all(self, plans: list[Task]) -> list[Json]:
        """The buttons name the revision of each plan that is shown above them."""
        if len(plans) < 2:
            return []
        shown = " ".join(f"{short_name(task)}@{task.plan.revision}" for task in plans if task.plan)
        buttons = [blocks.button("Approve all", APPROVE_ALL, [False, shown])]
        if all(self.views[task.reference].queue.available for task in plans):
            buttons.append(blocks.button("Approve and land all", APPROVE_ALL, [True, shown]))
        return [blocks.context(f"For the {len(plans)} plans above:"), *blocks.actions(buttons)]

    def _open(self, asked: Asked) -> list[Json]:
        task = asked.task
        if task.reference not in self.views:
            self.views[task.reference] = replace(view_of(self.service, task), tonight=self.summary.tonight)
        view = self.views[task.reference]
        state, gist = view.headline, view.reason
        buttons, texts = card.buttons(view), card.situation(view)
        if asked.kind == "conflict":
            buttons = [blocks.choice_button(task, c) for c in choices.for_conflict(task, asked.position)]
            state, gist = "Differs from its issue", self._conflict(asked)
            texts = [line(gist, 1000)]
        elif view.awaits_approval:
            buttons = buttons[:1] if self.size.two_buttons else buttons
            buttons.append(blocks.button("Read plan", "read_plan", task.reference))
            gist, texts = view.summary, [linked(line(view.summary, 900)), *filter(None, [card.parts(view)])]
            gist = f"In {len(view.ties.parts)} parts. {gist}" if view.ties.parts else gist
            state = f"{state} (quick: no review)" if task.quick else state
        is_question, room = asked.kind == "question", self.size.characters
        if blocks.weight(texts) > (max(room, 400) if is_question else room):
            texts = [line(gist, room)] if room else []
            if asked.kind == "pull_request" and view.situation.link:
                texts.append(card.value(view.situation.link))
            if is_question:  # nobody should answer, or allow, what they can't read in full
                buttons = [blocks.button("Open", OPEN, task.reference, "primary")]
        if task.stack.parent:
            whole = wholes.whole_of(self.service.repo(task.repo), task)
            texts.insert(0, f"Part {task.stack.number} of *{_name(whole)}*")
        repo = line(self.service.repo(task.repo).name, 40) if len(self.service.repos) > 1 else ""
        head = f"{card.SIGNS[view.sign]} *{_name(task)}*\n_{' · '.join(filter(None, [state, repo]))}_"
        if self.summary.with_ids:
            head += f"\n{code(task.id)}"
        return [*blocks.sections("\n".join([head, *texts])), *blocks.actions(buttons)]

    def _conflict(self, asked: Asked) -> str:
        for entry in self.service.repo(asked.task.repo).tasks.entries(asked.task.id):
            if isinstance(entry.event, events.IssueConflict) and entry.event.conflict == asked.position:
                return entry.event.text
        return ""

    def _settled(self, asked: Asked) -> str:
        if (key := (asked.task.reference, asked.position)) not in self.settled:
            self.settled[key] = "Decided"
            entries = self.service.repo(asked.task.repo).tasks.entries(asked.task.id)[asked.position :]
            for entry in entries if asked.kind != "conflict" else ():
                if (decided := wording.decision(entry.event)) and not isinstance(entry.event, NOT_SETTLING):
                    self.settled[key] = (
                        f"{decided} by {line(entry.by.name, 60)}" if entry.by.name else decided
                    )
                    break
        return self.settled[key]


def short_name(task: Task) -> str:
    """For a button that names many tasks, since its value counts against the size of the message."""
    return hashlib.sha256(task.reference.encode()).hexdigest()[:16]


def _name(task: Task) -> str:
    title = line(task.title, 90)
    return f"<{escape(task.card.url)}|{title}>" if task.card and task.card.url else title or code(task.id)
