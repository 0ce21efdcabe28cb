"""Which agent does which step, with what model and effort."""

from collections.abc import Sequence

from codabot.agents import registry
from codabot.config.settings import AgentSettings, Route, Routing
from codabot.loop import untrusted
from codabot.loop.context import StepContext
from codabot.loop.family import Family
from codabot.tasks.agent_choice import AgentChoice, nearest_effort
from codabot.tasks.agents import PACKAGED_AGENTS
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError

DEFAULTS = {"plan": "claude", "work": "codex", "review": "other", "compound": "claude"}


def choose(context: StepContext, usable: Sequence[AgentName]) -> AgentChoice:
    """Who does the present step: a successor after a usage limit, a person's choice, or the routing's."""
    task, role, settings = context.task, str(context.step.role), context.user.agents
    routings = (settings.routing, context.settings.agents.routing)
    route, here = _route(role, routings), context.engine.host.runs_here
    if chosen := task.choice_for(role):
        require_usable(chosen.agent, usable, settings, here=here)
        same = route if route.agent == chosen.agent else Route(agent=chosen.agent)
        first = AgentChoice(chosen.agent, chosen.model or same.model, chosen.effort or same.effort)
    else:
        if not task.is_untrusted:
            registry.require(route.agent, usable, settings, here=here)
        named = routings[1].names | ({own.agent} if (own := task.choice_for("work")) else set())
        volunteers = registry.volunteers(usable, settings, named)
        first = by_routing(role, routings, volunteers, _author(context))
    if first.agent in task.at_limit and (others := successors(context, usable, first.agent)):
        return AgentChoice(others[0], None, nearest_effort(first.effort, others[0]))
    return first


def usable_for(context: StepContext) -> list[AgentName]:
    """The agents that could run for this task."""
    usable = context.engine.host.agents(context.git)
    return untrusted.readers(usable) if context.task.is_untrusted else usable


def by_routing(
    role: str, routings: Sequence[Routing], usable: Sequence[AgentName], worker: AgentName | None = None
) -> AgentChoice:
    """The choice of the first routing that names a role. `worker` did this task's Work."""
    if not usable:
        raise registry.signed_out_error()
    route = _route(role, routings)
    if route.agent == "other":
        worker = worker or (by_routing("work", routings, usable).agent if role != "work" else None)
        agent, model = next((name for name in usable if name != worker), usable[0]), route.model
    elif route.agent in usable:
        agent, model = route.agent, route.model
    else:
        agent, model = usable[0], None  # the model was named for the other agent
    return AgentChoice(agent, model, nearest_effort(route.effort, agent))


def successors(context: StepContext, usable: Sequence[AgentName], limited: AgentName) -> list[AgentName]:
    """Who may take over from an agent that has reached its usage limit, in order."""
    task, settings = context.task, context.user.agents
    if isinstance(settings.on_usage_limit, list):
        listed = [name for name in settings.on_usage_limit if name in usable]
    elif settings.on_usage_limit == "switch":
        listed = registry.volunteers(usable, settings, context.settings.agents.routing.names)
    else:
        return []
    free = [name for name in listed if name != limited and name not in task.at_limit]
    author = _author(context) if context.step.role == "review" else None
    return sorted(free, key=lambda name: name == author)  # it reviews its own work only if nobody else can


def require_usable(
    name: AgentName, usable: Sequence[AgentName], settings: AgentSettings, *, here: bool
) -> None:
    """No agent stands in for one that a person chose for a task."""
    if name in usable:
        return
    agent, instead = registry.get(name, settings), f"Or choose another agent: {', '.join(usable)}."
    if not here:
        raise CodaError(f"No worker runs {agent.label}.", f"Install it on a worker. {instead}")
    if not agent.find():
        raise CodaError(f"{agent.label} is not installed.", f"{agent.install} {instead}")
    if name in PACKAGED_AGENTS and agent.signed_out():
        raise CodaError(f"{agent.label} is signed out.", f"{agent.sign_in} {instead}")
    raise CodaError(f"{agent.label} can't do this step here.", f"`codabot doctor` says more. {instead}")


def _author(context: StepContext) -> AgentName | None:
    """Who did the task's Work last. A plan in parts may have none, and then it is who did most parts."""
    task = context.task
    worked = [task] if "work" in task.last_agents else Family(context.repo.tasks).parts(task)
    agents = [one.last_agents["work"] for one in worked if "work" in one.last_agents]
    return max(agents, key=agents.count, default=None)


def _route(role: str, routings: Sequence[Routing]) -> Route:
    return next(filter(None, (getattr(one, role) for one in routings)), None) or Route(agent=DEFAULTS[role])
