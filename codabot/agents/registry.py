"""The agents that codabot can drive, and which of them are usable here."""

import time
from functools import cache
from importlib import import_module

from codabot.agents.agent import Agent
from codabot.tasks.agents import AGENT_LABELS
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError

AGENTS: dict[AgentName, Agent] = {
    name: import_module(f"codabot.agents.{name}.agent").AGENT for name in AGENT_LABELS
}
"""`AGENT` from the package of each name in `codabot/tasks/agents.py`."""

TRUST_SECONDS = 3600
_signed_in_at: dict[AgentName, float] = {}


def usable() -> list[AgentName]:
    """Those installed and signed in. Asking takes a moment, so a yes is remembered for a while."""
    installed = [agent for agent in AGENTS.values() if agent.find()]
    if not installed:
        first = next(iter(AGENTS.values()))
        raise CodaError(f"Neither {' nor '.join(AGENT_LABELS.values())} is installed.", first.install)
    now = time.monotonic()
    for agent in installed:
        if now - _signed_in_at.get(agent.name, -TRUST_SECONDS) >= TRUST_SECONDS:
            _signed_in_at.pop(agent.name, None)
            if not agent.signed_out():
                _signed_in_at[agent.name] = now
    if names := [agent.name for agent in installed if agent.name in _signed_in_at]:
        return [name for name in names if not _cannot_work(name)] or names
    labels = " and ".join(agent.label for agent in installed)
    raise CodaError(f"{labels} {'are' if installed[1:] else 'is'} signed out.", installed[0].sign_in)


@cache
def _cannot_work(name: AgentName) -> bool:
    return AGENTS[name].cannot_work()


def forget_sign_in(name: AgentName) -> None:
    """Ask again next time: a run was refused."""
    _signed_in_at.pop(name, None)
