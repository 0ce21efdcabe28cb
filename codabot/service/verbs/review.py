"""The verb that starts a review."""

from codabot.service.verbs.verb import Call, Param, Reply, verb


@verb(
    "review",
    Param("base", "option", "For a branch: compare it with this branch instead of the base.", value="BRANCH"),
    Param(
        "PULL_REQUEST_OR_BRANCH",
        "text",
        "A branch, or a pull request's number or link. More words say what to look for.",
        required=True,
    ),
)
def review(call: Call, pull_request_or_branch: str, base: str | None) -> Reply:
    """Review anyone's pull request or branch. It gets the checks, a proof and findings."""
    from codabot.service import reviews
    from codabot.service.task_request import Request

    request = Request(
        pull_request_or_branch, context=call.context, attachments=call.attachments, place=call.place
    )
    task = reviews.start(call.service, call.actor, call.repo, request, base or None)
    return Reply(f"Started {task.id}.", moved=task)
