"""The agents that codabot can drive, and which of them are usable here."""

import shutil
import time
from collections.abc import Collection, Sequence
from functools import cache
from importlib import import_module

from codabot.agents.agent import Agent
from codabot.config.agent_names import AcpAgentSettings
from codabot.config.settings import AgentSettings
from codabot.tasks.agents import ACP_AGENTS, PACKAGED_AGENTS
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError


def _acp(name: AgentName, settings: AcpAgentSettings | None) -> Agent:
    from codabot.agents.acp.agent import AcpAgent

    return AcpAgent(name, settings)


class _Agents(dict[AgentName, Agent]):
    def __missing__(self, name: AgentName) -> Agent:
        return _acp(name, None)


AGENTS = _Agents({name: import_module(f"codabot.agents.{name}.agent").AGENT for name in PACKAGED_AGENTS})
"""Lists `AGENT` from each agent's package. Any other name gives an agent that can read its runs' output."""

TRUST_SECONDS = 3600
_signed_in_at: dict[AgentName, float] = {}
_signed_out: set[AgentName] = set()


def get(name: AgentName, settings: AgentSettings) -> Agent:
    """An agent that can be started as the user's settings define it."""
    return _acp(name, settings.acp[name]) if name in settings.acp else AGENTS[name]


def usable(settings: AgentSettings | None = None) -> list[AgentName]:
    """Those installed and not known to be signed out, with Claude Code and Codex first."""
    defined = settings.acp if settings else {}
    others = [name for name, own in defined.items() if _acp(name, own).find()]
    others += [name for name in ACP_AGENTS if name not in defined and shutil.which(name)]
    installed = [agent for agent in AGENTS.values() if agent.find()]
    if not (installed or others):
        first = next(iter(AGENTS.values()))
        problem = f"Neither {' nor '.join(PACKAGED_AGENTS.values())} is installed."
        raise CodaError(
            problem, f"{first.install} Any agent that speaks ACP will do too: see docs/guides/acp.md."
        )
    if names := _signed_in(installed):
        return ([name for name in names if not _cannot_work(name)] or names) + others
    if not others:
        raise signed_out_error()
    return others


def signed_out_error() -> CodaError:
    agents = [agent for name, agent in AGENTS.items() if name in _signed_out and agent.find()] or list(
        AGENTS.values()
    )
    labels = " and ".join(agent.label for agent in agents)
    return CodaError(f"{labels} {'are' if agents[1:] else 'is'} signed out.", agents[0].sign_in)


def volunteers(
    names: Sequence[AgentName], settings: AgentSettings, named: Collection[str] = ()
) -> list[AgentName]:
    """Those that may take a step that is not routed to them.

    That an ACP agent is installed doesn't mean that the user wants it to get their code, or that it is
    signed in. So it counts only if it is `named` or in the settings, or if no other is installed.
    One that is merely signed out leaves the list empty.
    """
    chosen = {*PACKAGED_AGENTS, *settings.acp, *settings.routing.names, *named}
    return [name for name in names if name in chosen] or ([] if _signed_out else list(names))


def require(name: str, names: Sequence[AgentName], settings: AgentSettings, *, here: bool) -> None:
    """Claude Code and Codex stand in for each other. None stands in for an ACP agent that was named."""
    if name not in (*names, *PACKAGED_AGENTS, "other"):
        agent = get(name, settings)
        if here:
            raise CodaError(f"{agent.label} is not installed.", agent.install)
        raise CodaError(
            f"No worker runs {agent.label}.", "Install it on a worker and restart that, then retry."
        )


def _signed_in(installed: Sequence[Agent]) -> list[AgentName]:
    """Asking takes a moment, so a yes is remembered for a while."""
    now = time.monotonic()
    for agent in installed:
        if now - _signed_in_at.get(agent.name, -TRUST_SECONDS) >= TRUST_SECONDS:
            _signed_in_at.pop(agent.name, None)
            if not agent.signed_out():
                _signed_in_at[agent.name] = now
    names = [agent.name for agent in installed if agent.name in _signed_in_at]
    out = {agent.name for agent in installed}.difference(names)
    _signed_out.update(out)
    _signed_out.intersection_update(out)
    return names


@cache
def _cannot_work(name: AgentName) -> bool:
    return AGENTS[name].cannot_work()


def forget_sign_in(name: AgentName) -> None:
    """Ask again next time: a run was refused."""
    _signed_in_at.pop(name, None)
