"""Which workers there are. Temporal knows: each polls a queue that gets no jobs, under a name that tells."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from codabot.tasks.basics import AgentName
from codabot.workers.messages import repo_queue
from codabot.workers.temporal import TemporalClient

GONE_AFTER = timedelta(seconds=90)
"""A poll lasts a minute, and Temporal lists a poller for five."""
START_ONE = "Run `codabot worker` in a clone of it, with the same `workers:` settings."


@dataclass(frozen=True)
class WorkerInfo:
    name: str
    agents: list[AgentName]
    slots: int

    @property
    def identity(self) -> str:
        return msgspec.json.encode(self).decode()

    def __str__(self) -> str:
        slots = "1 slot" if self.slots == 1 else f"{self.slots} slots"
        return f"{self.name} ({', '.join(self.agents)}; {slots})"


def members(server: TemporalClient, repo: str, now: datetime) -> list[WorkerInfo]:
    """The workers that serve a repo, by name."""
    found = {}
    pollers = server.pollers(repo_queue(server.settings, repo, "roll"))
    for identity in sorted(pollers, key=pollers.__getitem__):  # a restarted worker may have other agents
        if now - pollers[identity] < GONE_AFTER:
            member = msgspec.json.decode(identity, type=WorkerInfo)
            found[member.name] = member
    return [found[name] for name in sorted(found) if found[name].slots]


def deregister(server: TemporalClient, repo: str, name: str) -> None:
    """Leave the roll at once, by being last seen with no slots."""
    server.register(repo_queue(server.settings, repo, "roll"), WorkerInfo(name, [], 0).identity)
