"""Who may do what. The terminal and the page belong to the owner; Slack users must be named."""

import os
from typing import Literal

from codabot.config import paths
from codabot.config.settings import SlackSettings
from codabot.service.service import Service
from codabot.tasks.basics import Actor
from codabot.tasks.errors import NotAllowed

Right = Literal["use", "approve", "own"]


def people(slack: SlackSettings) -> list[str]:
    """Everyone who may use the bot. With no owner, that is nobody."""
    return list(dict.fromkeys([slack.owner, *slack.allowed_users])) if slack.owner else []


def may(service: Service, actor: Actor, right: Right = "use") -> bool:
    if actor.source != "slack":
        return right == "use" or actor.source != "orchestrator"
    slack = service.settings.slack
    if actor.user not in people(slack):
        return False
    if right == "own":
        return actor.user == slack.owner
    return right == "use" or slack.approvers is None or actor.user in slack.approvers


def require(service: Service, actor: Actor, right: Right = "use") -> None:
    if (
        right != "use"
        and actor.source == "cli"
        and os.environ.get("CODA_RUN", "").startswith(str(paths.state_dir()))
    ):
        raise NotAllowed("An agent, a check or a hook may not decide this.", "A person has to.")
    if may(service, actor, right):
        return
    if service.settings.slack.owner is None:
        raise NotAllowed("This codabot has no owner yet, so nobody may use it.", "Run `codabot setup`.")
    if not may(service, actor):
        fix = f"Its owner can add {actor.user} to `slack.allowed_users`."
        raise NotAllowed("You aren't allowed to use this codabot.", fix)
    if right == "own":
        raise NotAllowed("Only this codabot's owner may do that.")
    raise NotAllowed("Only an approver may do that.", "They are listed in the owner's `slack.approvers`.")
