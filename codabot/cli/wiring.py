"""Gives the service the parts above it that it calls on. Each is imported when it is first needed."""

from typing import TYPE_CHECKING

from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.config.workers import WorkerSettings
from codabot.git.repository import Repository
from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.tasks.basics import Actor
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.loop.host import Host
    from codabot.service.discussions import Discussions


def build_service(home: Repository | None, *, listed: bool = False) -> Service:
    return Service(
        home, listed=listed, plan_issue=_plan_issue, remote_host=_remote_host, discussions=_discussions
    )


def _discussions(service: Service) -> "Discussions":
    from codabot.forges.discussions import ForgeDiscussions

    return ForgeDiscussions(service)


def _plan_issue(service: Service, actor: Actor, repo: Repo, request: Request) -> Task | None:
    from codabot.trackers.import_issues import plan_issue

    return plan_issue(service, actor, repo, request)


def _remote_host(settings: LiveFile[UserSettings], workers: WorkerSettings) -> "Host":
    from codabot.workers.host import RemoteHost

    return RemoteHost(settings, workers)
