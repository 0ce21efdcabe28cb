"""The method and the message with which a forge is asked to merge."""

from codabot.forges.forge import Method, RemotePullRequest
from codabot.forges.updating import Unfit, Updater
from codabot.landing.combining import method_for


def choose(updater: Updater, pull: RemotePullRequest, allowed: list[Method]) -> tuple[Method, str, str]:
    """The method, the commit's subject, and the rest of its message."""
    if not allowed:
        raise Unfit("The repo allows no way to merge a pull request.", "Allow one in its settings there.")
    task, git = updater.context.task, updater.context.git
    base = git.remote_tip(task.base_branch) or task.base_sha
    wanted = method_for(updater.context, base)
    # A rebase would drop how a conflict was settled, or repeat a parent's commits.
    has_merges = git.git("rev-list", "--merges", "-1", pull.head, "--not", base, "--")
    avoids_rebase = bool(has_merges and (task.follow_ups or len(task.stack.starts) > 1))
    method = min(allowed, key=lambda one: (avoids_rebase and one.startswith("rebase"), one != wanted))
    message = updater.combiner.message(base, task, pull.head, "squash" if method == "squash" else "merge")
    subject, _, rest = message.partition("\n")
    return method, f"{subject} (#{pull.number})", rest.strip()
