"""`codabot worker`."""

from typing import Any

import click

from codabot.cli import terminal
from codabot.tasks.errors import CodaError


@click.command()
@click.option("--temporal", metavar="HOST:PORT", help="The Temporal server, instead of `workers.temporal`.")
@click.option(
    "--repo", "repos", metavar="PATH|URL", multiple=True, help="A repo to serve, instead of `workers.repos`."
)
@click.option(
    "--agent", "agents", metavar="NAME", multiple=True, help="An agent to run, instead of `workers.agents`."
)
@click.option("--slots", type=int, help="How many agents to run at once, instead of `workers.slots`.")
@click.option("--name", help="What `status` calls this worker. The default is made from the host's name.")
@click.option("--check", is_flag=True, help="Start nothing: exit with 0 if a worker is running here.")
def worker(name: str | None, check: bool, **given: Any) -> None:
    """Run agents, setup and checks for a bot on another machine.

    It serves the repos that you name, or else the one it is started in, with this machine's own agent
    sign-ins. `--repo` and `--agent` may be repeated. On Ctrl-C, it hands its steps back with their edits.
    """
    from codabot.config import logs, paths
    from codabot.config.agent_names import why_unknown
    from codabot.config.files import LiveFile
    from codabot.config.settings import UserSettings
    from codabot.workers import worker_dir

    if check:
        if not worker_dir.any_alive():
            raise CodaError("No worker is running here.", "Start one with `codabot worker`.")
        terminal.say("A worker is running here.")
        return

    from codabot.workers.worker import serve

    file = LiveFile(paths.user_settings_file(), UserSettings)
    settings = _with_options(file.get().workers, given)
    for why in filter(None, (why_unknown(agent, file.get().agents.acp) for agent in settings.agents)):
        raise click.BadParameter(why, param_hint="--agent")
    with worker_dir.claim(name) as own:
        logs.log_to(own.folder / "worker.log")
        serve(settings, file, own, settings.repos or [str(terminal.chosen_folder())], terminal.say)
    terminal.say("Stopped.")


def _with_options(settings: Any, given: dict[str, Any]) -> Any:
    from pydantic import ValidationError

    from codabot.config import paths
    from codabot.config.workers import WorkerSettings

    values = dict(settings or {}) | {key: value for key, value in given.items() if value not in (None, ())}
    if "temporal" not in values:
        raise CodaError(
            "No Temporal server is named.",
            f"Pass `--temporal HOST:PORT`, or set `workers.temporal` in {paths.user_settings_file()}.",
        )
    try:
        return WorkerSettings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        option = {"agents": "agent"}.get(str(problem["loc"][0]), problem["loc"][0])
        raise click.BadParameter(
            problem["msg"].removeprefix("Value error, "), param_hint=f"--{option}"
        ) from None
