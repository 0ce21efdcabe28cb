"""The repos that this process serves, and the means to find things in them."""

import getpass
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from codabot.config import paths, secrets
from codabot.config.files import LiveFile, problems
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.loop.repo import Repo
from codabot.service.open_repos import OpenRepos
from codabot.service.task_request import Request
from codabot.state import queries
from codabot.state.disk import private_dir
from codabot.state.store import open_store
from codabot.state.wakeup import WakeupPipe
from codabot.tasks.basics import Actor, Source
from codabot.tasks.errors import CodaError, NotFound
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.alerts.people import People
    from codabot.alerts.schedules import Schedules
    from codabot.config.workers import WorkerSettings
    from codabot.loop.context import LoopContext
    from codabot.loop.host import Host
    from codabot.service.discussions import Discussions


class WhichRepo(CodaError):
    def __init__(self, repos: Sequence[Repo]) -> None:
        names = ", ".join(repo.name for repo in repos)
        super().__init__("It isn't clear which repo you mean.", f"Add `--repo NAME`, one of: {names}.")
        self.repos = repos


class Service:
    """The repos and stores in use. A command serves one repo; with `listed`, those under `repos:` as well."""

    def __init__(
        self,
        home: Repository | None,
        *,
        listed: bool = False,
        plan_issue: "Callable[[Service, Actor, Repo, Request], Task | None] | None" = None,
        remote_host: "Callable[[LiveFile[UserSettings], WorkerSettings], Host] | None" = None,
        discussions: "Callable[[Service], Discussions] | None" = None,
    ) -> None:
        self.secrets = secrets.load()
        self.settings_file = LiveFile(paths.user_settings_file(), UserSettings)
        self.wakeup = WakeupPipe(paths.state_dir() / "doorbell")
        self.store = open_store()
        self.plan_issue = plan_issue
        """Starts a task from the issue that a request names, if any."""
        self._remote_host = remote_host
        self._discussions = discussions
        self._listed = listed
        self._open = OpenRepos(self.wakeup)
        self._home_path = self._open.add(home).root if home else None

    @property
    def settings(self) -> UserSettings:
        return self.settings_file.get()

    @property
    def home(self) -> Repo | None:
        """The repo that this process was started in, unless that can't be used now."""
        return self._open.at(self._home_path) if self._home_path else None

    @property
    def repos(self) -> list[Repo]:
        if self._listed:
            return self.all_repos()
        return [home] if (home := self.home) else []

    @property
    def unserved(self) -> dict[Path, CodaError]:
        """The repos that are asked for but can't be served now, and why."""
        return {p: error for p in self._paths() if not self._open.at(p) and (error := self._open.failure(p))}

    def check_repos(self) -> None:
        """For a process that runs long: notice repos that have moved or broken, and fixed journals."""
        self._open.check()

    def _paths(self) -> list[Path]:
        listed = [served.path for served in self.settings.repos]
        return [self._home_path, *listed] if self._home_path else listed

    def all_repos(self) -> list[Repo]:
        """Also those that the settings list, which a command in one repo doesn't serve."""
        return list(dict.fromkeys(filter(None, map(self._open.at, self._paths()))))

    @cached_property
    def engine(self) -> "LoopContext":
        from codabot.loop.context import LoopContext
        from codabot.loop.host import LocalHost

        file, workers = self.settings_file, self.settings.workers
        served = [self.home.git] if self.home else []
        host = (
            self._remote_host(file, workers)
            if workers and self._remote_host
            else LocalHost(file, served=served)
        )
        # The day's budget counts every listed repo, even for a command.
        return LoopContext(file, host, self.all_repos)

    @property
    def has_forges(self) -> bool:
        return self._discussions is not None

    @cached_property
    def discussions(self) -> "Discussions":
        if self._discussions is None:
            raise CodaError("Pull requests can't be reached from here.", "Use `codabot` in a terminal.")
        return self._discussions(self)

    @cached_property
    def people(self) -> "People":
        from codabot.alerts.people import People

        return People(self.settings_file, self.store)

    @cached_property
    def schedules(self) -> "Schedules":
        from codabot.alerts.schedules import Schedules

        return Schedules()

    def repo(self, name: str | None = None, channel: str | None = None) -> Repo:
        """The repo with this name or key; or else the channel's; or else the only one."""
        repos = self.repos
        if name:
            if not (named := [r for r in repos if name.lower() in (r.key.lower(), r.name.lower())]):
                raise NotFound(f"No repo here is called {name}.", f"Try: {', '.join(r.name for r in repos)}.")
            repos = named
        elif channel:
            own = [self._open.at(served.path) for served in self.settings.repos if channel in served.channels]
            repos = [repo for repo in repos if repo in own] or repos
        if not repos:
            raise NotFound("No repo is being served.", "Start codabot in one, or list some under `repos:`.")
        if len(repos) > 1:
            raise WhichRepo(repos)
        return repos[0]

    def find(self, reference: str, repo_name: str | None = None) -> tuple[Repo, Task]:
        """A task by any unique part of its id, with `REPO/` before it where that is needed."""
        named, _, part = reference.strip().strip("`").rpartition("/")
        repos = [self.repo(named or repo_name)] if repo_name or self._is_repo(named) else self.repos
        part = part.removesuffix(".md").lower()
        found = [(repo, task_id) for repo in repos for task_id in queries.ids_containing(repo.tasks, part)]
        exact = [pair for pair in found if pair[1] == part]
        found = exact or [pair for pair in found if pair[1][len("2026-01-01-") :] == part] or found
        if found and all(task_id.startswith(f"{found[-1][1]}-part") for _, task_id in found[:-1]):
            found = found[-1:]  # its parts' ids begin with its own
        if not part or not found:
            others = (
                " For another repo's, pass `--repo PATH`." if self.settings.repos and not self._listed else ""
            )
            raise NotFound(f"No task has `{part[:100]}` in its id.", f"`status` lists them.{others}")
        if len(found) > 1:
            ids = [f"{r.name}/{task_id}" if len(repos) > 1 else task_id for r, task_id in found[:6]]
            raise NotFound(f"`{part}` fits {len(found)} tasks: {', '.join(ids)}.", "Give more of the id.")
        repo, task_id = found[0]
        return repo, repo.tasks.get(task_id)

    def get(self, reference: str) -> tuple[Repo, Task]:
        """A task by its exact `Task.reference`, as buttons and links carry it."""
        key, _, task_id = reference.partition("/")
        repo = self.repo(key)
        return repo, repo.tasks.get(task_id)

    def settings_problems(self) -> list[str]:
        """What is wrong with each settings file that is broken now."""
        files: list[LiveFile[Any]] = [
            self.settings_file,
            *(r.settings_file for r in self._open.all),
        ]
        return list(problems(files).values())

    def local_actor(self, source: Source = "cli") -> Actor:
        """Whoever is at this machine."""
        name = home.git.setting("user.name") if (home := self.home) else ""
        return Actor(source, name=name or getpass.getuser())

    @property
    def paused(self) -> bool:
        return (paths.state_dir() / "paused").exists()

    @paused.setter
    def paused(self, value: bool) -> None:
        flag = private_dir(paths.state_dir()) / "paused"
        flag.touch() if value else flag.unlink(missing_ok=True)
        self.wakeup.ring()

    def _is_repo(self, name: str) -> bool:
        return any(name.lower() in (repo.key.lower(), repo.name.lower()) for repo in self.repos)
