"""Jira Cloud, over REST v3."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from codabot.config.trackers import TrackerSettings
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.net.http import HttpClient
from codabot.tasks.basics import Json
from codabot.tasks.issues import Issue
from codabot.trackers.adf_reader import to_markdown
from codabot.trackers.adf_writer import to_adf
from codabot.trackers.tracker import Comment, RemoteIssue, Stage, State

PROPERTY = "codabot"
FIELDS = ["summary", "description", "status", "resolution", "project", "issuetype"]
PAGE = 100
PERMISSIONS = "BROWSE_PROJECTS,CREATE_ISSUES,EDIT_ISSUES,TRANSITION_ISSUES,ADD_COMMENTS,LINK_ISSUES"
FILLED_IN = {"project", "issuetype", "summary", "description", "reporter"}
STAGES: dict[str, Stage] = {"new": "todo", "indeterminate": "started", "done": "done"}

# Jira has one category for finished and abandoned work. Only a name tells them apart.
_ABANDONED = re.compile(r"cancel|won.?t|not do|reject|declin|duplicate|abandon|obsolete|invalid", re.I)
_USUAL = ("to do", "in progress", "done")


class _Missing(ApiRefused):
    """Jira answered 404."""


class Jira:
    name = "Jira"
    lag = timedelta(minutes=4)

    def __init__(self, site: str, api_url: str, email: str, token: str, settings: TrackerSettings) -> None:
        self._site = site
        self._url = f"{api_url}/rest/api/3"
        self._settings = settings
        credentials = base64.b64encode(f"{email}:{token}".encode()).decode()
        self._api = HttpClient(self.name, "trackers", {"Authorization": f"Basic {credentials}"})

    def check(self) -> str:
        project = self._settings.project
        with self._api.reading():
            name = str(self._call("GET", "myself")["displayName"])
            kind = self._issue_type(project, self._settings.issue_type)
            granted = self._call("GET", "mypermissions", projectKey=project, permissions=PERMISSIONS)
            if lacking := [p["name"] for p in granted["permissions"].values() if not p["havePermission"]]:
                raise ApiRefused(f"In {project}, {name} lacks: {', '.join(lacking)}.", "Ask a Jira admin.")
            fields = self._numbered(f"issue/createmeta/{project}/issuetypes/{kind['id']}", "fields")
            required = [f for f in fields if f["required"] and not f.get("hasDefaultValue")]
            unfilled = [f["name"] for f in required if f["fieldId"] not in FILLED_IN]
        if unfilled and self._settings.create != "never":
            raise ApiRefused(
                f"A new {kind['name']} in {project} needs {', '.join(unfilled)}, which codabot can't fill.",
                "Give that a default in Jira, choose another `tracker.issue_type`, or set `create: never`.",
            )
        return name

    def states(self, workflow: str | None = None) -> list[State]:
        project, _, kind = (workflow or f"{self._settings.project}/{self._settings.issue_type}").partition(
            "/"
        )
        with self._api.reading():
            states = [_state(status) for status in self._issue_type(project, kind)["statuses"]]
        return sorted(states, key=lambda state: state.name.lower() not in _USUAL)

    def get(self, key_or_id: str) -> RemoteIssue | None:
        path = f"issue/{quote(key_or_id, safe='')}"
        with self._api.reading():
            try:
                return self._remote_issue(
                    self._call("GET", path, fields=",".join(FIELDS), properties=PROPERTY)
                )
            except _Missing:
                self._call("GET", "myself")  # an expired token is served as a stranger, who also gets 404
                return None

    def get_many(self, ids: Sequence[str]) -> list[RemoteIssue]:
        found: list[RemoteIssue] = []
        with self._api.reading():
            for start in range(0, len(ids), PAGE):
                body = {
                    "issueIdsOrKeys": ids[start : start + PAGE],
                    "fields": FIELDS,
                    "properties": [PROPERTY],
                }
                found += map(self._remote_issue, self._call("POST", "issue/bulkfetch", body)["issues"])
        return found

    def wanted(self) -> Iterator[RemoteIssue]:
        label, jql = self._settings.label, self._settings.jql
        if not (label or jql):
            return
        clauses = [f"project = {_text(self._settings.project)}", 'statusCategory = "To Do"']
        clauses += [f"labels = {_text(label)}"] if label else []
        clauses += [f"({jql})"] if jql else []
        with self._api.reading():
            yield from map(self._remote_issue, self._search(" AND ".join(clauses) + " ORDER BY created ASC"))

    def comments(self, issue: Issue) -> list[Comment]:
        """An issue's comments, without those restricted to a role or group: plans are shown more widely."""
        with self._api.reading():
            return [
                Comment((found.get("author") or {}).get("displayName", "Someone"), to_markdown(found["body"]))
                for found in self._comments(issue)
                if not found.get("visibility")
            ]

    def links(self, issue: Issue) -> list[str]:
        with self._api.reading():
            links = self._call("GET", f"issue/{issue.id}/remotelink")
            return [link["object"]["url"] for link in sorted(links, key=lambda link: int(link["id"]))]

    def create(self, token: str, title: str, description: str) -> RemoteIssue:
        with self._api.reading():
            kind = self._issue_type(self._settings.project, self._settings.issue_type)
            fields = {
                "project": {"key": self._settings.project},
                "issuetype": {"id": kind["id"]},
                "summary": title,
                "description": to_adf(description),
            }
            made = self._call("POST", "issue", {"fields": fields, "properties": [_mark(token)]})
            try:
                remote = self.get(made["id"])
            except ApiRefused:
                remote = None
        if remote is None:
            raise ApiUnavailable(f"Jira opened {made['key']}, but does not show it yet.")
        # Whatever a person has typed since is theirs, and must not pass for what codabot wrote.
        return replace(remote, title=title, description=to_markdown(fields["description"]))

    def find(self, token: str, within: timedelta) -> RemoteIssue | None:
        """Look through recent issues for the token. JQL can return properties, but can't search them."""
        minutes = int(within.total_seconds() // 60) + 60
        with self._api.reading():
            for found in self._search(
                f'creator = currentUser() AND created >= "-{minutes}m" ORDER BY created'
            ):
                if (found.get("properties") or {}).get(PROPERTY) == _mark(token)["value"]:
                    return self._remote_issue(found)
        return None

    def retitle(self, issue: Issue, title: str) -> None:
        self._call("PUT", f"issue/{issue.id}", {"fields": {"summary": title}})

    def describe(self, issue: Issue, description: str) -> str:
        document = to_adf(description)
        self._call("PUT", f"issue/{issue.id}", {"fields": {"description": document}})
        return to_markdown(document)

    def move(self, remote: RemoteIssue, state: State) -> None:
        path = f"issue/{remote.issue.id}/transitions"
        with self._api.reading():
            ways = {way["to"]["name"]: way["id"] for way in reversed(self._call("GET", path)["transitions"])}
        if state.name not in ways:
            raise ApiRefused(
                f"Jira has no transition for {remote.issue.key} from {remote.state.name} to {state.name}; "
                f"it can go to: {', '.join(sorted(ways)) or 'nowhere'}.",
                "Move it by hand, or change `tracker.statuses` in .coda/config.yaml.",
            )
        self._call("POST", path, {"transition": {"id": ways[state.name]}})

    def link(self, issue: Issue, url: str, title: str) -> None:
        name = f"codabot:{hashlib.sha256(url.encode()).hexdigest()}"
        body = {"globalId": name, "object": {"url": url, "title": title}}
        self._call("POST", f"issue/{issue.id}/remotelink", body)

    def comment(self, issue: Issue, token: str, body: str) -> None:
        mark = _mark(token)
        with self._api.reading():
            marks = [p for found in self._comments(issue) for p in found.get("properties") or []]
            if any(p["key"] == PROPERTY and p["value"] == mark["value"] for p in marks):
                return
        self._call("POST", f"issue/{issue.id}/comment", {"body": to_adf(body), "properties": [mark]})

    def close(self) -> None:
        self._api.close()

    def _issue_type(self, project: str, name: str) -> Json:
        try:
            kinds: list[Json] = self._call("GET", f"project/{quote(project, safe='')}/statuses")
        except _Missing:
            self._call("GET", "myself")
            raise ApiRefused(
                f"Jira has no project with the key {project} that JIRA_EMAIL can see.",
                "Correct `tracker.project` in .coda/config.yaml.",
            ) from None
        for kind in kinds:
            if kind["name"].casefold() == name.casefold():
                return kind
        raise ApiRefused(
            f"{project} has no issue type {name}; it has: {', '.join(kind['name'] for kind in kinds)}.",
            "Correct `tracker.issue_type` in .coda/config.yaml.",
        )

    def _comments(self, issue: Issue) -> Iterator[Json]:
        return self._numbered(f"issue/{issue.id}/comment", "comments", orderBy="created", expand="properties")

    def _numbered(self, path: str, name: str, **params: Any) -> Iterator[Json]:
        """The items of every page.

        Jira may send fewer than were asked for, so the offset counts what came.
        """
        count = 0
        while True:
            page = self._call("GET", path, startAt=count, maxResults=PAGE, **params)
            yield from page[name]
            count += len(page[name])
            if not page[name] or count >= page["total"]:
                return

    def _search(self, jql: str) -> Iterator[Json]:
        self._call("GET", "myself")  # with an expired token, a search finds nothing and reports no error
        body = {"jql": jql, "fields": FIELDS, "properties": [PROPERTY], "maxResults": PAGE}
        after, seen = None, set[str | None]()
        while after not in seen:
            seen.add(after)
            page = self._call("POST", "search/jql", body | ({"nextPageToken": after} if after else {}))
            yield from page["issues"]
            if page.get("isLast") or not (after := page.get("nextPageToken")):
                return
        raise self._api.strange_answer()

    def _remote_issue(self, found: Json) -> RemoteIssue:
        fields = found["fields"]
        return RemoteIssue(
            Issue("jira", str(int(found["id"])), found["key"], f"{self._site}/browse/{found['key']}"),
            fields["summary"],
            to_markdown(fields.get("description")),
            _state(fields["status"], (fields.get("resolution") or {}).get("name", "")),
            workflow=f"{fields['project']['key']}/{fields['issuetype']['name']}",
            by_codabot=PROPERTY in (found.get("properties") or {}),
        )

    def _call(self, method: str, path: str, body: Json | None = None, **params: Any) -> Any:
        response = self._api.send(method, f"{self._url}/{path}", body, **params)
        status = response.status_code
        if status == 401 or (path == "myself" and status == 403):
            raise ApiUnavailable(
                "Jira does not accept JIRA_EMAIL and JIRA_API_TOKEN.",
                "Tokens expire: put a new one in ~/.config/coda/.env. "
                "A scoped token also needs `trackers.jira_api_url`.",
            )
        if path == "myself" and status >= 400:
            raise self._api.strange_answer()
        if status == 404:
            raise _Missing("Jira can't find the issue.", "Check that it exists, and that you may see it.")
        if status == 409:
            raise ApiUnavailable("Someone else was changing the issue in Jira.", wait=timedelta(seconds=5))
        with self._api.reading():
            answer = response.json() if response.content else {}
            if status < 400:
                return answer
            reasons = [*answer.get("errorMessages", []), *answer.get("errors", {}).values()]
            reason = " ".join(reasons)[:300].rstrip(".") or f"HTTP {status}"
        raise ApiRefused(f"Jira refused: {reason}.", "Run `codabot doctor`.")


def _text(value: str) -> str:
    """A JQL string."""
    return '"' + re.sub(r'(["\\])', r"\\\1", " ".join(value.split())) + '"'


def _mark(token: str) -> Json:
    return {"key": PROPERTY, "value": {"token": token}}


def _state(status: Json, resolution: str = "") -> State:
    stage = STAGES.get(status["statusCategory"]["key"], "todo")
    abandoned = stage == "done" and _ABANDONED.search(f"{status['name']} {resolution}")
    return State(status["name"], "cancelled" if abandoned else stage)
