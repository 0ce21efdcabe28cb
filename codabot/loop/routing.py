"""Which agent does which step."""

from collections.abc import Sequence

from codabot.config.settings import Route, Routing
from codabot.tasks.basics import AgentName

DEFAULTS = {"plan": "claude", "work": "codex", "review": "other", "compound": "claude"}


def choose(
    role: str, routings: Sequence[Routing], usable: Sequence[AgentName], worker: AgentName | None = None
) -> tuple[AgentName, str | None]:
    """The agent and model for a role, by the first routing that names it. `worker` did this task's Work."""
    route: Route = next(filter(None, (getattr(r, role) for r in routings)), None) or Route.model_validate(
        DEFAULTS[role]
    )
    if route.agent == "other":
        worker = worker or (choose("work", routings, usable)[0] if role != "work" else None)
        return next((name for name in usable if name != worker), usable[0]), route.model
    if route.agent in usable:
        return route.agent, route.model
    return usable[0], None  # the model was named for the other agent
