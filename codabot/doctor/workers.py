"""Whether Temporal answers, which workers serve this repo, and whether its remote takes their refs."""

from collections.abc import Iterator

from codabot.agents.registry import AGENTS
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.git.repository import Repository
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError
from codabot.workers import messages, snapshots


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    from codabot.workers import registry
    from codabot.workers.temporal import TemporalClient

    settings = context.settings.workers
    assert settings is not None
    server = TemporalClient(settings)
    server.check()
    secure = "with TLS" if settings.tls or "TEMPORAL_API_KEY" in context.secrets else "without TLS"
    yield Diagnosis("temporal", "ok", f"{settings.temporal}, namespace {settings.namespace}, {secure}")
    if context.settings.s3 is None:
        detail = "With no bucket, logs may have gaps, and long transcripts stay on the workers."
        yield Diagnosis("workers' bucket", "warning", detail, "Set `s3:` in your settings.")
    if context.repo is None:
        return
    repo = messages.repo_name(context.repo)
    yield _remote(context.repo, context.settings.time_limits.git.total_seconds())
    if not (members := registry.members(server, repo, utcnow())):
        yield Diagnosis("workers", "failed", f"No worker serves {repo}.", registry.START_ONE)
        return
    yield Diagnosis("workers", "ok", ", ".join(map(str, members)))
    for name, agent in AGENTS.items():
        if not any(name in member.agents for member in members):
            detail = f"No worker serves {agent.label}'s queue, so the other agent does every step."
            yield Diagnosis("workers", "warning", detail, f"Start a worker where {agent.label} is signed in.")
    for name in sorted(context.settings.agents.routing.names.difference(AGENTS)):
        if not any(name in member.agents for member in members):
            detail = f"No worker runs {AGENTS[name].label}, so the steps that are routed to it are blocked."
            yield Diagnosis("workers", "failed", detail, "Install it on a worker, and restart that.")
    if (slots := sum(member.slots for member in members)) > (most := context.settings.agents.max_parallel):
        detail = f"The workers have {slots} slots, but the bot runs {most} at once."
        yield Diagnosis("workers", "warning", detail, f"Set `agents.max_parallel` to {slots}.")


def _remote(repository: Repository, seconds: float) -> Diagnosis:
    try:
        ref = f"HEAD:{snapshots.REFS}/check"
        repository.git("push", "--quiet", "--dry-run", str(repository.remote), ref, seconds=seconds)
    except CodaError as error:
        return Diagnosis("workers' remote", "failed", error.cause, "Let git here push without a prompt.")
    return Diagnosis("workers' remote", "ok", f"{repository.remote} lets this machine push")
