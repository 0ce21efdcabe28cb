"""Follows a task in the terminal until it rests, and runs its steps if no bot does."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import click

from codabot.cli import terminal
from codabot.cli.task_view import print_task
from codabot.loop.repo import Repo
from codabot.service import bot_status, wording
from codabot.service.service import Service
from codabot.service.view import TaskView, view_of
from codabot.tasks.basics import utcnow
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

REFRESH_SECONDS = 0.1


def run_in_foreground(service: Service, task: Task) -> None:
    repo, bot = service.repo(task.repo), bot_status.running()
    served = bot is not None and repo.key in bot.repos
    if service.paused and TaskView(task).is_going:
        terminal.say("The queue is paused, so it waits. `codabot resume` lets it run.")
        return
    if served and task.due_at and not sys.stdout.isatty():
        terminal.say(f"The running bot has it. Follow it with `codabot status {task.id}`.")
        return
    try:
        with contextlib.nullcontext() if served else _syncing(service, repo, task):
            task = _follow(repo, task, None if served else lambda: _drive(service, repo, task.id))
            if not served:
                _ship(service, repo, task)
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


@contextlib.contextmanager
def _syncing(service: Service, repo: Repo, task: Task) -> Iterator[None]:
    """With no bot, the command that drives a task also keeps its issue up to date."""
    if not task.workflow.changes_code or repo.settings.tracker is None:
        yield
        return
    from codabot.trackers.poller import sync_in_background

    with sync_in_background(service, repo, task.id) as follower:
        yield
    sync = repo.tasks.get(task.id).tracker.sync
    if trouble := follower.trouble or " ".join(sync.problems.values() if sync else ()):
        terminal.say(
            f"The tracker is behind; `codabot sync` catches it up. {trouble}", stderr=True, fg="yellow"
        )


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


def _follow(repo: Repo, task: Task, driver: Callable[[], None] | None) -> Task:
    driven: Future[None] = Future()

    def run() -> None:
        try:
            driven.set_result(driver() if driver else None)
        except BaseException as error:
            driven.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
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
