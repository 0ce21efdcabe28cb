"""`codabot deploy`."""

import click

from codabot.cli import terminal
from codabot.cli.doctor import repo_if_any
from codabot.config import paths, secrets
from codabot.tasks.errors import CodaError


@click.group()
def deploy() -> None:
    """Print the files that run codabot on a cluster."""


@deploy.command()
@click.option("--image", required=True, help="The image, as your cluster pulls it.")
@click.option("--name", default="codabot", show_default=True, help="What every object's name starts with.")
@click.option(
    "--workers", type=click.IntRange(1, 1000), help="How many workers. With `workers.temporal` set, 2."
)
@click.option("--storage", default="20Gi", show_default=True, help="The size of the coordinator's volume.")
@click.option(
    "--restricted", is_flag=True,
    help="Meet the `restricted` Pod Security Standard. With no sandbox there, only Claude Code runs.",
)  # fmt: skip
@terminal.repo_option
def kubernetes(image: str, name: str, workers: int | None, storage: str, restricted: bool) -> None:
    """Print Kubernetes manifests made from your settings, for this repo and those under `repos:`.

    They name the Secrets to create, and hold none. Pipe them to `kubectl apply -f -`.
    """
    from codabot.deploy import kubernetes as objects
    from codabot.deploy.pod_settings import for_pods

    secrets.load()
    found = for_pods(paths.user_settings_file(), repo_if_any(), restricted=restricted)
    if workers and found.worker is None:
        raise CodaError("Workers need a Temporal server.", "Set `workers.temporal` in your settings.")
    text = objects.render(objects.Cluster(name, image, workers or 2, storage, restricted), found)
    if secrets.redact(text) != text:
        raise CodaError(
            "Your settings hold a secret, which a ConfigMap would show.",
            "Put it in a variable, and have the setting or hook name that.",
        )
    for warning in found.warnings:
        terminal.say(f"Warning: {warning}", stderr=True, fg="yellow")
    click.echo(text, nl=False)
