"""Reads the check runs and the commit statuses that GitHub has for a commit."""

from codabot.forges.forge import CheckState, CiCheck
from codabot.forges.github.api import GitHubApi
from codabot.net.errors import ApiRefused
from codabot.tasks.basics import Json

STATES: dict[str, CheckState] = {
    "queued": "running",
    "in_progress": "running",
    "success": "passed",
    "neutral": "passed",
    "failure": "failed",
    "error": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "skipped": "skipped",
}
"""By a check run's conclusion or status, or a commit status's state. Any other is `pending`."""
WITHOUT_RESULT = ("skipped", "cancelled")
"""A run in one of these states doesn't replace an earlier run's result."""


def check_runs(api: GitHubApi, repo: str, commit: str) -> list[CiCheck]:
    """The newest run of each job. GitHub lists a job once for each suite that ran it.

    Jobs of two workflows, or of two apps, may have the same name, and are still two jobs.
    """
    runs = sorted(api.paged(f"repos/{repo}/commits/{commit}/check-runs", "check_runs"), key=lambda r: r["id"])
    names_in_actions = [run["name"] for run in runs if _is_in_actions(run)]
    is_repeated = len(set(names_in_actions)) < len(names_in_actions)
    workflows = _workflows_by_suite(api, repo, commit) if is_repeated else {}
    newest: dict[tuple[str, str], CiCheck] = {}
    for run in runs:
        suite, check = (run["check_suite"] or {}).get("id"), _check(run)
        source = workflows.get(suite, f"suite {suite}") if _is_in_actions(run) else _app(run)
        earlier = newest.get((source, check.name))
        if earlier is None or earlier.state in WITHOUT_RESULT or check.state not in WITHOUT_RESULT:
            newest[source, check.name] = check
    return list(newest.values())


def statuses(api: GitHubApi, repo: str, commit: str) -> list[CiCheck]:
    return [
        CiCheck(
            f"status:{status['id']}",
            status["context"],
            STATES.get(status["state"], "pending"),
            "\n".join(filter(None, (status["description"], status["target_url"]))),
        )
        for status in api.paged(f"repos/{repo}/commits/{commit}/status", "statuses")
    ]


def _workflows_by_suite(api: GitHubApi, repo: str, commit: str) -> dict[int | None, str]:
    """Empty if the token may not read Actions. Each suite then counts by itself, which hides no failure."""
    try:
        runs = api.paged(f"repos/{repo}/actions/runs", "workflow_runs", head_sha=commit)
        return {run.get("check_suite_id"): f"workflow {run['workflow_id']}" for run in runs}
    except ApiRefused:
        return {}


def _app(run: Json) -> str:
    return str((run["app"] or {}).get("slug"))


def _is_in_actions(run: Json) -> bool:
    return _app(run) == "github-actions"


def _check(run: Json) -> CiCheck:
    return CiCheck(
        f"check:{run['id']}",
        run["name"],
        STATES.get(run["conclusion"] or run["status"], "pending"),
        "\n".join(filter(None, (run["output"][part] for part in ("title", "summary", "text")))),
        str(run["id"]) if _is_in_actions(run) else None,  # there, a check run's id is its job's
    )
