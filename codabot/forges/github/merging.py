"""What GitHub asks before a merge, the merge itself, and GitHub's own merge queue."""

import time
from collections.abc import Iterator
from urllib.parse import quote

from codabot.forges.forge import MergeRules, Method, NotYet, RemotePullRequest
from codabot.forges.github.api import GitHubApi
from codabot.net.errors import ApiRefused
from codabot.tasks.basics import Json

METHODS: dict[Method, str] = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commit",
    "rebase": "allow_rebase_merge",
}
MERGEABLE = ("clean", "unstable", "has_hooks")
"""The values of `mergeable_state` at which the base's protection is met. `unstable` is an optional check."""
HELD = {
    "blocked": "a rule of the base, such as a code owner's review or a conversation to resolve",
    "behind": "GitHub to see that it is up to date",
}
RESTRICTED = 'someone who may bypass the base\'s rule "Restrict updates" to merge it on GitHub'
STANDING = """query($id: ID!) { node(id: $id) { ... on PullRequest {
  reviewDecision isMergeQueueEnabled isInMergeQueue
  baseRef { refUpdateRule { requiredApprovingReviewCount requiresLinearHistory } }
  timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {
    nodes { ... on RemovedFromMergeQueueEvent { reason } }
  }
} } }"""
QUEUE_SECONDS = 300
"""A pull request in the merge queue is asked about this often, in case no REST answer shows that it left."""
MARK_READY = (
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { __typename } }"
)
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { __typename }
}"""
DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { __typename } }"


class Merging:
    """GraphQL has no ETags, so it is asked about a pull request only when a REST answer has changed."""

    def __init__(self, api: GitHubApi) -> None:
        self._api = api
        self._standings: dict[str, tuple[object, Json, float]] = {}

    def rules(self, repo: str, pull: RemotePullRequest) -> MergeRules:
        base = quote(pull.base, safe="")
        settings, shown = self._api.get(f"repos/{repo}"), self._api.get(f"repos/{repo}/pulls/{pull.number}")
        protection = self._api.get(f"repos/{repo}/branches/{base}").get("protection") or {}
        rules = self._optional(f"repos/{repo}/rules/branches/{base}")
        reviews = list(self._api.paged(f"repos/{repo}/pulls/{pull.number}/reviews"))
        events = self._optional(f"repos/{repo}/issues/{pull.number}/events")
        moves = [event["event"] for event in events if event["event"].endswith("_merge_queue")]
        state = shown["mergeable_state"]
        signs = [pull.head, pull.base, state, shown.get("updated_at"), protection, rules, reviews, moves]
        standing = self._standing(pull, signs)
        classic = (standing.get("baseRef") or {}).get("refUpdateRule") or {}

        checks = list((protection.get("required_status_checks") or {}).get("contexts") or [])
        for parameters in _of_type(rules, "required_status_checks"):
            checks += [check["context"] for check in parameters["required_status_checks"]]
        methods = [method for method, setting in METHODS.items() if settings.get(setting, True)]
        approvals = classic.get("requiredApprovingReviewCount") or 0
        for parameters in _of_type(rules, "pull_request"):
            methods = [m for m in methods if m in (parameters.get("allowed_merge_methods") or METHODS)]
            approvals = max(approvals, parameters["required_approving_review_count"])
        if classic.get("requiresLinearHistory") or list(_of_type(rules, "required_linear_history")):
            methods = [method for method in methods if method != "merge"]
        held_by = "" if state in MERGEABLE else HELD.get(state, "GitHub to work out whether it can merge")
        if state == "blocked" and list(_of_type(rules, "update")):
            held_by = RESTRICTED
        removals = standing["timelineItems"]["nodes"] if standing else []
        return MergeRules(
            methods=methods,
            checks=list(dict.fromkeys(checks)),
            approvals_missing=max(
                approvals - _approvals(reviews), int(standing.get("reviewDecision") == "REVIEW_REQUIRED")
            ),
            held_by=held_by,
            is_held_by_rule=state == "blocked",
            is_unstable=state == "unstable",
            has_queue=standing.get("isMergeQueueEnabled", bool(list(_of_type(rules, "merge_queue")))),
            in_queue=standing.get("isInMergeQueue", moves[-1:] == ["added_to_merge_queue"]),
            left_queue_because=(removals[-1]["reason"] or "") if removals else "",
        )

    def merge(self, repo: str, pull: RemotePullRequest, method: Method, title: str, message: str) -> None:
        """GitHub lets an admin's token merge past the protection unasked, so that is looked at first."""
        if held_by := self.rules(repo, pull).held_by:
            raise NotYet(f"It waits for {held_by}.")
        wanted = {"sha": pull.head, "merge_method": method, "commit_title": title, "commit_message": message}
        try:
            self._api.write("PUT", f"repos/{repo}/pulls/{pull.number}/merge", wanted)
        except ApiRefused as error:
            for_good = any(words in error.cause for words in ("not allowed", "not authorized", "be rebased"))
            if error.status in (405, 409, 422) and not for_good:
                raise NotYet(error.cause) from None
            needed = "workflows (the scope `workflow`)" if "workflow" in error.cause.lower() else "contents"
            fix = f"Give the token write access to the {needed} of {repo}, or merge it there."
            raise ApiRefused(error.cause, fix, error.status) from None

    def enqueue(self, pull: RemotePullRequest) -> None:
        try:
            self.change(ENQUEUE, pull, head=pull.head)
        except ApiRefused as error:
            if error.status == 422:
                raise NotYet(error.cause) from None
            raise

    def change(self, mutation: str, pull: RemotePullRequest, **variables: str) -> None:
        self._standings.pop(pull.node_id, None)
        self._api.graphql(mutation, id=pull.node_id, **variables)

    def _standing(self, pull: RemotePullRequest, signs: object) -> Json:
        known = self._standings.get(pull.node_id)
        is_old = known and known[1].get("isInMergeQueue") and time.monotonic() > known[2] + QUEUE_SECONDS
        if known is None or known[0] != signs or is_old:
            known = signs, self._ask(pull), time.monotonic()
            self._standings[pull.node_id] = known
        return known[1]

    def _ask(self, pull: RemotePullRequest) -> Json:
        """Empty where an older Enterprise Server lacks a field. `mergeable_state` still guards the merge."""
        try:
            return dict(self._api.graphql(STANDING, id=pull.node_id)["node"])
        except ApiRefused as error:
            if error.status == 401:
                raise
            return {}

    def _optional(self, path: str) -> list[Json]:
        """A private repo on the free plan has no rulesets, and refuses to list them."""
        try:
            with self._api.remembering_refusals():
                return list(self._api.paged(path))
        except ApiRefused as error:
            if error.status not in (403, 404):
                raise
            return []


def _of_type(rules: list[Json], kind: str) -> Iterator[Json]:
    return (rule.get("parameters") or {} for rule in rules if rule["type"] == kind)


def _approvals(reviews: list[Json]) -> int:
    """At most this many count. GitHub's own decision covers those that don't."""
    decisive = (r for r in reviews if r["user"] and r["state"] not in ("COMMENTED", "PENDING"))
    return list({r["user"]["login"]: r["state"] for r in decisive}.values()).count("APPROVED")
