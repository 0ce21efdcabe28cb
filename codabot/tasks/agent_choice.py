"""Who does a step: an agent, and the model and effort that it is asked for."""

from dataclasses import dataclass

from codabot.tasks.agents import AGENT_LABELS
from codabot.tasks.basics import AgentName

EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max", "ultra")
"""Every level, from the least to the most."""
_OWN_EFFORTS = {"claude": EFFORTS[1:-1], "codex": EFFORTS}
MODEL_NAME = r"^\w[^\s]*$"


@dataclass(frozen=True)
class AgentChoice:
    """A `model` or `effort` of None leaves that to the settings, or else to the agent."""

    agent: AgentName
    model: str | None = None
    effort: str | None = None

    @property
    def label(self) -> str:
        details = [self.model, self.effort and f"{self.effort} effort"]
        return ", ".join(filter(None, [AGENT_LABELS[self.agent], *details]))


def efforts_of(agent: AgentName) -> tuple[str, ...]:
    return _OWN_EFFORTS.get(agent, EFFORTS[:-1])


def why_no_effort(effort: str, agent: AgentName | None = None) -> str:
    """What is wrong with an effort, and the fix. Empty if this agent, or with None any agent, has it.

    Neither CLI checks it: Claude Code runs at its default, and Codex sends it to the model as it is.
    """
    levels = efforts_of(agent) if agent else EFFORTS
    if effort in levels:
        return ""
    whose = f"{AGENT_LABELS[agent]} has" if agent else "there is"
    return f"{whose} no effort `{effort[:40]}`; use one of {', '.join(levels)}"


def nearest_effort(effort: str | None, agent: AgentName) -> str | None:
    """For an agent that stands in for another, whose levels may differ."""
    if effort is None or effort not in EFFORTS:
        return None
    return min(efforts_of(agent), key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(effort)))
