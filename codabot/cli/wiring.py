"""Gives the service the parts above it that it calls on. Each is imported when it is first needed."""

from typing import TYPE_CHECKING, Any

from codabot.git.repository import Repository
from codabot.service.service import Service
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.loop.host import Host


def build_service(home: Repository | None, *, listed: bool = False) -> Service:
    return Service(home, listed=listed, plan_issue=_plan_issue, remote_host=_remote_host)


def _plan_issue(*arguments: Any) -> Task | None:
    from codabot.trackers.import_issues import plan_issue

    return plan_issue(*arguments)


def _remote_host(*arguments: Any) -> "Host":
    from codabot.workers.host import RemoteHost

    return RemoteHost(*arguments)
