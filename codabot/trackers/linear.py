"""Linear, over GraphQL. Documents are constants, and all text travels in variables."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from codabot.config.trackers import TrackerSettings
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.net.http import HttpClient
from codabot.tasks.basics import Json
from codabot.tasks.issues import Issue
from codabot.trackers.tracker import Comment, RemoteIssue, Stage, State

OWN_ID = "c0dab070"
"""How the ids that codabot chooses begin, so that any installation knows the issues that one opened."""
STAGES: dict[str, Stage] = {
    "unstarted": "todo",
    "backlog": "todo",
    "triage": "todo",
    "started": "started",
    "completed": "done",
    "canceled": "cancelled",
    "duplicate": "cancelled",
}

_ISSUE = "id identifier url title description trashed state { name type } team { id }"
_MORE = "pageInfo { hasNextPage endCursor }"
VIEWER = "query Viewer { viewer { name } }"
TEAM = "query Team($key: String!) { teams(filter: { key: { eq: $key } }) { nodes { id } } }"
STATES = f"""query States($team: ID!, $after: String) {{
  page: workflowStates(filter: {{ team: {{ id: {{ eq: $team }} }} }}, after: $after) {{
    nodes {{ id name type position }} {_MORE} }} }}"""
ISSUE = f"query Issue($id: String!) {{ issue(id: $id) {{ {_ISSUE} }} }}"
ISSUES = f"""query Issues($filter: IssueFilter!, $archived: Boolean!, $after: String) {{
  page: issues(filter: $filter, includeArchived: $archived, after: $after) {{
    nodes {{ {_ISSUE} }} {_MORE} }} }}"""
COMMENTS = f"""query Comments($id: String!, $after: String) {{ issue(id: $id) {{
  page: comments(after: $after) {{ nodes {{ body createdAt user {{ name }} }} {_MORE} }} }} }}"""
LINKS = f"""query Links($id: String!, $after: String) {{ issue(id: $id) {{
  page: attachments(after: $after) {{ nodes {{ url createdAt }} {_MORE} }} }} }}"""
CREATE = f"""mutation Create($input: IssueCreateInput!) {{
  result: issueCreate(input: $input) {{ success issue {{ {_ISSUE} }} }} }}"""
UPDATE = """mutation Update($id: String!, $input: IssueUpdateInput!) {
  result: issueUpdate(id: $id, input: $input) { success issue { description } } }"""
LINK = "mutation Link($input: AttachmentCreateInput!) { result: attachmentCreate(input: $input) { success } }"
COMMENT = "mutation Comment($input: CommentCreateInput!) { result: commentCreate(input: $input) { success } }"


class _Missing(ApiRefused):
    """Linear has nothing with that id."""


class _Exists(ApiRefused):
    """Linear already has something with that id."""


class Linear:
    name = "Linear"
    lag = timedelta(0)

    def __init__(self, url: str, key: str, settings: TrackerSettings) -> None:
        self._url = url
        self._settings = settings
        authorization = f"Bearer {key}" if key.startswith("lin_oauth_") else key
        self._api = HttpClient(self.name, "trackers", {"Authorization": authorization})

    def check(self) -> str:
        with self._api.reading():
            self._team()
            return str(self._call(VIEWER)["viewer"]["name"])

    def states(self, workflow: str | None = None) -> list[State]:
        with self._api.reading():
            return [_state(node) for node in self._states(workflow or self._team())]

    def get(self, key_or_id: str) -> RemoteIssue | None:
        with self._api.reading():
            node = self._issue(key_or_id)
            return _remote_issue(node) if node and not node["trashed"] else None

    def get_many(self, ids: Sequence[str]) -> list[RemoteIssue]:
        with self._api.reading():
            nodes = self._pages(ISSUES, filter={"id": {"in": list(ids)}}, archived=True) if ids else ()
            return [_remote_issue(node) for node in nodes if not node["trashed"]]

    def wanted(self) -> Iterator[RemoteIssue]:
        if not self._settings.label:
            return
        matching = {
            "team": {"key": {"eq": self._settings.project}},
            "labels": {"some": {"name": {"eqIgnoreCase": self._settings.label}}},
            "state": {"type": {"in": [kind for kind, stage in STAGES.items() if stage == "todo"]}},
        }
        with self._api.reading():
            yield from map(_remote_issue, self._pages(ISSUES, filter=matching, archived=False))

    def comments(self, issue: Issue) -> list[Comment]:
        with self._api.reading():
            nodes = sorted(self._pages(COMMENTS, id=issue.id), key=lambda node: node["createdAt"])
            return [Comment((node["user"] or {}).get("name", "An app"), node["body"]) for node in nodes]

    def links(self, issue: Issue) -> list[str]:
        with self._api.reading():
            nodes = self._pages(LINKS, id=issue.id)
            return [url for _, url in sorted((node["createdAt"], node["url"]) for node in nodes)]

    def create(self, token: str, title: str, description: str) -> RemoteIssue:
        with self._api.reading():
            fields = {"id": _id(token), "teamId": self._team(), "title": title, "description": description}
            try:
                return _remote_issue(self._change(CREATE, input=fields)["issue"])
            except _Exists:
                return _remote_issue(self._call(ISSUE, id=_id(token))["issue"])

    def find(self, token: str, within: timedelta) -> RemoteIssue | None:
        with self._api.reading():
            node = self._issue(_id(token))
            return _remote_issue(node) if node else None

    def retitle(self, issue: Issue, title: str) -> None:
        self._change(UPDATE, id=issue.id, input={"title": title})

    def describe(self, issue: Issue, description: str) -> str:
        with self._api.reading():
            result = self._change(UPDATE, id=issue.id, input={"description": description})
            return result["issue"]["description"] or ""

    def move(self, remote: RemoteIssue, state: State) -> None:
        with self._api.reading():
            ids = [node["id"] for node in self._states(remote.workflow) if node["name"] == state.name]
        if not ids:
            raise ApiRefused(f"{remote.issue.key}'s team has no state {state.name}.", "Run `codabot doctor`.")
        self._change(UPDATE, id=remote.issue.id, input={"stateId": ids[0]})

    def link(self, issue: Issue, url: str, title: str) -> None:
        self._change(LINK, input={"issueId": issue.id, "url": url, "title": title})

    def comment(self, issue: Issue, token: str, body: str) -> None:
        try:
            self._change(COMMENT, input={"id": _id(token), "issueId": issue.id, "body": body})
        except _Exists:
            return

    def close(self) -> None:
        self._api.close()

    def _team(self) -> str:
        if teams := self._call(TEAM, key=self._settings.project)["teams"]["nodes"]:
            return str(teams[0]["id"])
        raise ApiRefused(
            f"Linear has no team with the key {self._settings.project} that LINEAR_API_KEY can see.",
            "Correct `tracker.project` in .coda/config.yaml.",
        )

    def _states(self, team: str) -> list[Json]:
        known = [node for node in self._pages(STATES, team=team) if node["type"] in STAGES]
        return sorted(known, key=lambda node: (list(STAGES).index(node["type"]), node["position"]))

    def _issue(self, key_or_id: str) -> Json | None:
        try:
            return dict(self._call(ISSUE, id=key_or_id)["issue"])
        except _Missing:
            return None

    def _pages(self, document: str, **variables: Any) -> Iterator[Json]:
        after, seen = None, set[str | None]()
        while after not in seen:
            seen.add(after)
            data = self._call(document, after=after, **variables)
            page = data.get("issue", data)["page"]
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]
        raise self._api.strange_answer()

    def _change(self, document: str, **variables: Any) -> Json:
        with self._api.reading():
            result: Json = self._call(document, **variables)["result"]
            if not result["success"]:
                raise ApiRefused("Linear did not make the change.", "Check that LINEAR_API_KEY may write.")
            return result

    def _call(self, document: str, **variables: Any) -> Json:
        """Send a GraphQL document. Linear reports failures in the body, under HTTP 200 as well as 400."""
        response = self._api.send("POST", self._url, {"query": document, "variables": variables})
        errors = [] if response.status_code == 401 else response.json().get("errors") or []
        codes = {(error.get("extensions") or {}).get("code") for error in errors}
        if response.status_code == 401 or "AUTHENTICATION_ERROR" in codes:
            raise ApiUnavailable(
                "Linear does not accept LINEAR_API_KEY.",
                "Make a key under Settings, Security & access, and put it in ~/.config/coda/.env.",
            )
        if "RATELIMITED" in codes:
            raise self._api.rate_limited(response)
        if not errors:
            return dict(response.json()["data"])
        message = str(errors[0]["message"])[:300]
        if codes & {"INTERNAL_SERVER_ERROR", "INTERNAL_ERROR", "LOCK_TIMEOUT"}:
            raise ApiUnavailable(f"Linear has a server error ({message}).")
        kinds = {"entity not found": _Missing, "conflict on insert": _Exists}
        kind = next((kind for start, kind in kinds.items() if message.lower().startswith(start)), ApiRefused)
        raise kind(f"Linear refused: {message.rstrip('.')}.", "Run `codabot doctor`.")


def _id(token: str) -> str:
    """The id for a token, in the form of a version 4 UUID, which Linear requires."""
    return str(uuid.UUID(OWN_ID + hashlib.sha256(token.encode()).hexdigest()[:24], version=4))


def _state(node: Json) -> State:
    return State(node["name"], STAGES.get(node["type"], "todo"))


def _remote_issue(node: Json) -> RemoteIssue:
    return RemoteIssue(
        Issue("linear", node["id"], node["identifier"], node["url"]),
        node["title"],
        node["description"] or "",
        _state(node["state"]),
        workflow=node["team"]["id"],
        by_codabot=node["id"].startswith(OWN_ID),
    )
