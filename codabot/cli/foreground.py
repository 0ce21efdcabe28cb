"""Follows tasks in the terminal until they rest. With no bot, it runs them and the landing queue too."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import click

from codabot.cli import terminal
from codabot.cli.task_view import print_outcomes, print_task
from codabot.loop.repo import Repo
from codabot.loop.stacks import follower
from codabot.service import approvals, bot_status, wording
from codabot.service.service import Service
from codabot.service.view import TaskView, is_in_queue, landing_state, view_of, views_of
from codabot.state import queries
from codabot.tasks.basics import utcnow
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status

REFRESH_SECONDS = 0.1
BATCH_REFRESH_SECONDS = 0.5
PAUSED = "The queue is paused, so it waits. `codabot resume` lets it run."


def run_in_foreground(service: Service, task: Task) -> None:
    repo, bot = service.repo(task.repo), bot_status.running()
    if _is_to_land(task) or (task.plan and task.plan.parts and task.status is Status.APPROVED):
        run_batch(service, [task])
        return
    served = bot is not None and repo.key in bot.repos
    if service.paused and TaskView(task).is_going:
        terminal.say(PAUSED)
        return
    if served and task.due_at and not sys.stdout.isatty():
        terminal.say(f"The running bot has it. Follow it with `codabot status {task.id}`.")
        return
    try:
        with contextlib.nullcontext() if served else _syncing(service, repo, task):
            task = _follow(repo, task, None if served else lambda: _drive(service, repo, task.id))
            if not served:
                _ship(service, repo, task)
        if not served and (task.stack.parents or follower.relatives(repo, [task.id])):
            _Batch(service, [task], [repo]).run([repo])
    except KeyboardInterrupt:
        service.engine.exiting.set()
        again = "" if served else f" Go on with `codabot retry {task.id}`, or `codabot start`."
        terminal.say(f"\nThe task goes on; `codabot cancel {task.id}` would stop it.{again}", stderr=True)
        raise click.exceptions.Exit(130) from None
    task = repo.tasks.get(task.id)
    if not served:
        from codabot.runtime.recording import archive_runs

        archive_runs(service)
    view = view_of(service, task, service.local_actor())
    if view.was_dropped:
        return
    if view.text_to_read:
        terminal.print_markdown(f"\n{view.text_to_read}")
    click.echo()
    print_task(repo, view)
    if view.is_blocked:
        raise click.exceptions.Exit(1)


def run_batch(service: Service, asked: Sequence[Task]) -> None:
    """Take several tasks, and their repos' landing queues, as far as they go. Then print how each ended."""
    bot = bot_status.running()
    repos = list(dict.fromkeys(service.repo(task.repo) for task in asked)) or service.repos
    own = [repo for repo in repos if bot is None or repo.key not in bot.repos]
    if asked and service.paused:
        terminal.say(PAUSED)
        return
    if asked and not own and not sys.stdout.isatty():
        terminal.say("The running bot has it. Follow it with `codabot status`.")
        return
    batch = _Batch(service, asked, repos)
    try:
        batch.run(own)
    except KeyboardInterrupt:
        service.engine.exiting.set()
        again = " Go on with `codabot land --all`, `codabot retry ID` or `codabot start`." if own else ""
        terminal.say(f"\nNothing is lost, and what is queued stays queued.{again}", stderr=True)
        raise click.exceptions.Exit(130) from None
    views = views_of(batch.tasks())
    print_outcomes(service, views)
    if len(plans := [view.task for view in views if view.awaits_approval]) > 1:
        names = " ".join(map(approvals.name_of, plans))
        terminal.say(f"\n`codabot show ID` prints a plan. To approve them all: `codabot approve {names}`")
    by_reference = {view.task.reference: view for view in views}
    parts = (view for view in views if view.task.stack.parent in {task.id for task in asked})
    if any(_went_wrong(task, by_reference[task.reference]) for task in asked) or any(
        _went_wrong(view.task, view) for view in parts
    ):
        raise click.exceptions.Exit(1)


def _is_to_land(task: Task) -> bool:
    return is_in_queue(task) or (task.delivery.land_when_done and task.status not in ENDED)


def _went_wrong(before: Task, now: TaskView) -> bool:
    was_dropped_from_queue = is_in_queue(before) and now.landing is None
    return now.is_blocked or now.landing == "refused" or was_dropped_from_queue


class _Batch:
    """The tasks that a command named, and those that wait for them. If any is to land, the queue's too."""

    def __init__(self, service: Service, asked: Sequence[Task], repos: Sequence[Repo]) -> None:
        self._service = service
        self._lands = not asked or any(map(_is_to_land, asked))
        self._ids = {repo: [task.id for task in asked if task.repo == repo.key] for repo in repos}
        self._driven = False
        for repo in repos:
            self._take_in_others(repo)

    def tasks(self) -> list[tuple[Repo, Task]]:
        return [(repo, repo.tasks.get(task_id)) for repo, ids in self._ids.items() for task_id in ids]

    def run(self, own: Sequence[Repo]) -> None:
        """Run what belongs to these repos, and wait for the bot to do the rest."""
        driven = _in_thread(lambda: self._run_repos(own))
        with terminal.console(stderr=True).status("") as spinner:
            while wait([driven], BATCH_REFRESH_SECONDS).not_done:
                spinner.update(self._progress())
            driven.result()
            while any(self._is_under_way(repo) for repo in self._ids if repo not in own):
                spinner.update(self._progress())
                time.sleep(BATCH_REFRESH_SECONDS)
        if self._driven:
            from codabot.runtime.recording import archive_runs

            archive_runs(self._service)

    def _progress(self) -> str:
        if not sys.stderr.isatty():
            return ""
        tasks = [task for _, task in self.tasks()]
        states = Counter(
            wording.LANDING[state]
            if (state := landing_state(task)) and not task.step
            else wording.phase(task)
            for task in tasks
        )
        return " · ".join(f"{name}: {number}" for name, number in states.items())

    def _run_repos(self, repos: Sequence[Repo]) -> None:
        for repo in repos:
            self._drive_all(repo)
            while self._lands and not self._service.engine.exiting.is_set():
                self._advance(repo)
                if not self._drive_all(repo):
                    break
            if self._lands:
                self._tell_tracker(repo)

    def _take_in_others(self, repo: Repo) -> None:
        queued = [task.id for task in queries.in_landing_queue(repo.tasks)] if self._lands else []
        ids = list(dict.fromkeys([*self._ids[repo], *queued]))
        follower.settle(repo)
        self._ids[repo] = [*ids, *follower.relatives(repo, ids)]
        self._lands = self._lands or any(
            _is_to_land(repo.tasks.get(other)) for other in self._ids[repo][len(ids) :]
        )

    def _is_under_way(self, repo: Repo) -> bool:
        self._take_in_others(repo)
        return any(_is_under_way(repo.tasks.get(task_id)) for task_id in self._ids[repo])

    def _advance(self, repo: Repo) -> None:
        from codabot.landing import queue

        self._take_in_others(repo)
        while not self._service.engine.exiting.is_set():
            with contextlib.suppress(BlockingIOError):  # another command is running the queue
                queue.advance(self._service.engine, repo)
                if _land_pull_requests(self._service, repo):
                    queue.advance(self._service.engine, repo)  # which reports what became of them
                return
            time.sleep(BATCH_REFRESH_SECONDS)

    def _drive_all(self, repo: Repo) -> bool:
        """Run every task that has steps to take. Returns whether there was one."""
        running: dict[Future[None], str] = {}
        has_run = False
        with ThreadPoolExecutor(self._service.settings.agents.max_parallel) as pool:
            while not self._service.engine.exiting.is_set():
                self._take_in_others(repo)
                for task in map(repo.tasks.get, self._ids[repo]):
                    if _is_going(task) and task.id not in running.values():
                        running[pool.submit(self._drive_one, repo, task)] = task.id
                if not running:
                    break
                has_run = self._driven = True
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[done]
                    done.result()
        return has_run

    def _drive_one(self, repo: Repo, task: Task) -> None:
        with _syncing(self._service, repo, task):
            _drive(self._service, repo, task.id)
            _ship(self._service, repo, repo.tasks.get(task.id))

    def _tell_tracker(self, repo: Repo) -> None:
        if repo.settings.tracker is None:
            return
        from codabot.trackers.poller import sync_landed

        if trouble := sync_landed(self._service, repo, self._ids[repo]):
            _say_tracker_is_behind(trouble)


def _is_under_way(task: Task) -> bool:
    return _is_going(task) or landing_state(task) in ("queued", "landing")


def _say_tracker_is_behind(trouble: str) -> None:
    terminal.say(f"The tracker is behind; `codabot sync` catches it up. {trouble}", stderr=True, fg="yellow")


@contextlib.contextmanager
def _syncing(service: Service, repo: Repo, task: Task) -> Iterator[None]:
    """With no bot, the command that drives a task also keeps its issue up to date."""
    if not task.workflow.changes_code or repo.settings.tracker is None:
        yield
        return
    from codabot.trackers.poller import sync_in_background

    with sync_in_background(service, repo, task.id) as syncing:
        yield
    sync = repo.tasks.get(task.id).tracker.sync
    if trouble := syncing.trouble or " ".join(sync.problems.values() if sync else ()):
        _say_tracker_is_behind(trouble)


def _land_pull_requests(service: Service, repo: Repo) -> bool:
    if not (queries.in_landing_queue(repo.tasks) and repo.git.remote):
        return False
    from codabot.forges.poller import land_now

    land_now(service, repo)
    return True


def _ship(service: Service, repo: Repo, task: Task) -> None:
    if task.status is Status.COMPLETED and task.delivery.ship:
        from codabot.forges.poller import ship_now

        if trouble := ship_now(service, repo, task):
            again = f"`codabot retry {task.id}` tries again"
            terminal.say(f"Not shipped yet; {again}. {trouble}", stderr=True, fg="yellow")


def _drive(service: Service, repo: Repo, task_id: str) -> None:
    from codabot.loop.driver import drive

    while _is_going(task := repo.tasks.get(task_id)) and not service.engine.exiting.is_set():
        if task.wait is None or (task.due_at and task.due_at <= utcnow()):
            with contextlib.suppress(BlockingIOError):  # another command is driving it
                drive(service.engine, repo, task_id)
                continue
        time.sleep(REFRESH_SECONDS)


def _is_going(task: Task) -> bool:
    """A short wait is sat out. One that may last hours is left to the bot, or to `retry`."""
    running = task.run is not None and task.run.status == "running"
    return task.due_at is not None and (running or task.wait is None or task.wait.kind == "backoff")


def _in_thread(driver: Callable[[], None] | None) -> Future[None]:
    driven: Future[None] = Future()

    def run() -> None:
        try:
            driven.set_result(driver() if driver else None)
        except BaseException as error:
            driven.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return driven


def _follow(repo: Repo, task: Task, driver: Callable[[], None] | None) -> Task:
    driven = _in_thread(driver)
    with _progress_line(repo) as show:
        while not driven.done() or _is_going(task := repo.tasks.get(task.id)):
            if driven.done():
                driven.result()
                time.sleep(REFRESH_SECONDS)
            show(repo.tasks.get(task.id))
            with contextlib.suppress(TimeoutError):
                driven.result(REFRESH_SECONDS)
    return task


@contextlib.contextmanager
def _progress_line(repo: Repo) -> Iterator[Callable[[Task], None]]:
    """A spinner on a terminal. Anywhere else, one line on stderr for each phase."""
    from rich.text import Text

    console, began, last = terminal.console(stderr=True), utcnow(), ""

    def show(task: Task) -> None:
        nonlocal last
        view = TaskView(task, repo.progress(task.id))
        if view.phase != last and view.is_going:
            console.print(f"{(last := view.phase)}…", style="dim")
        agent = wording.AGENT_LABELS[view.run.agent] if view.run else ""
        parts = (agent, wording.span(utcnow() - began), wording.cost(view.usage), view.progress.activity)
        spinner.update(
            Text(terminal.printable(" · ".join(filter(None, parts))), no_wrap=True, overflow="ellipsis")
        )

    with console.status("") as spinner:
        yield show
