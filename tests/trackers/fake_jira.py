"""A stand-in for Jira Cloud. Its search lags, its text is ADF, and a bad token is served as a stranger."""

import base64
import json
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.trackers.schemas import adf_problems
from tests.trackers.stand_in import PAGE, Row, StandIn

EMAIL, TOKEN = "bot@example.com", "made-up-jira-token"
STATES = {
    "In Review": "indeterminate",
    "Todo": "new",
    "In Progress": "indeterminate",
    "Canceled": "done",
    "Done": "done",
}
PROJECTS = {"ENG": STATES, "OPS": {"Todo": "new", "Doing": "indeterminate", "Shipped": "done"}}
CLAUSE = re.compile(
    r'\(?(\w+) (?:=|>=) ("(?:[^"\\]|\\.)*"|\w+\(\)|\w+)\)?(?: AND | ORDER BY \w+(?: ASC)?$|$)'
)


class Reply(Exception):
    def __init__(self, status, *messages, **errors):
        self.answer = status, {"errorMessages": messages, "errors": errors}, {}


def document(text):
    lines = [{"type": "paragraph", "content": [{"type": "text", "text": t}]} for t in text.split("\n\n") if t]
    return {"version": 1, "type": "doc", "content": lines} if lines else None


def words(node):
    return node.get("text", "") + " ".join(words(inner) for inner in node.get("content", []))


def status(project, name):
    return {"name": name, "statusCategory": {"key": PROJECTS[project][name]}}


class FakeJira(StandIn):
    kind = "jira"

    def reset(self):
        super().reset()
        self.lagging = False
        self.no_way_to = set()
        self.required = []
        self.denied = set()

    @property
    def hosts(self):
        return {"jira_url": self.url}

    @property
    def secrets(self):
        return {"JIRA_EMAIL": EMAIL, "JIRA_API_TOKEN": TOKEN}

    def address(self, row):
        return f"{self.url}/browse/{row.key}"

    def new_id(self):
        return str(next(self.ticks))

    def write_description(self, row, text):
        row.description = document(text)

    def description(self, row):
        return words(row.description or {})

    def say(self, row, body, author="Reporter", **more):
        row.comments.append({"author": {"displayName": author}, "body": document(body), **more})

    def said(self, row):
        return [words(comment["body"]) for comment in row.comments]

    def catch_up(self):
        for row in self.rows:
            row.indexed = True

    def is_write(self, request):
        return request.method != "GET" and not request.path.endswith(("search/jql", "bulkfetch"))

    def is_create(self, request):
        return request.method == "POST" and request.path.endswith("/issue")

    def rate_limit(self):
        return 429, b"", {"Retry-After": self.retry_after, "RateLimit-Reason": "jira-burst-based"}

    def answer(self, request):
        url = urlsplit(request.path)
        parts = [unquote(part) for part in url.path.partition("/rest/api/3/")[2].split("/")]
        query, body = dict(parse_qsl(url.query)), request.body
        basic = "Basic " + base64.b64encode(f"{EMAIL}:{TOKEN}".encode()).decode()
        try:
            if request.headers.get("Authorization") != basic:
                if parts[-1] in ("jql", "bulkfetch"):
                    return 200, {"issues": [], "isLast": True}, {}
                raise Reply(401 if parts == ["myself"] else 404, "Nothing here for you.")
            found = self.route(request.method, parts, query, body)
        except Reply as reply:
            return reply.answer
        return 204 if found is None else 201 if request.writes else 200, found, {}

    def route(self, method, parts, query, body):
        match method, *parts:
            case "GET", "myself":
                return {"displayName": "Key Owner"}
            case "GET", "mypermissions":
                asked = query["permissions"].split(",")
                return {
                    "permissions": {p: {"name": p, "havePermission": p not in self.denied} for p in asked}
                }
            case "GET", "project", key, "statuses" if key in PROJECTS:
                statuses = [status(key, name) for name in PROJECTS[key]]
                return [
                    {"id": "1", "name": "Bug", "statuses": []},
                    {"id": "2", "name": "Task", "statuses": statuses},
                ]
            case "GET", "issue", "createmeta", _, "issuetypes", "2":
                names = ["summary", "project", "issuetype", "reporter", *self.required]
                return self.numbered(
                    "fields", [{"fieldId": n, "name": n, "required": True} for n in names], query
                )
            case "POST", "search", "jql":
                return self.search(body)
            case "POST", "issue", "bulkfetch":
                assert 0 < len(body["issueIdsOrKeys"]) <= 100
                rows = filter(None, map(self.find, body["issueIdsOrKeys"]))
                return {"issues": [self.issue(row, body) for row in rows if not row.deleted]}
            case "POST", "issue":
                return self.create(body)
            case _, "issue", name, *rest if (row := self.find(name)) and not row.deleted:
                return self.on_issue(row, (method, *rest), query, body)
        raise Reply(404, "Issue does not exist or you do not have permission to see it.")

    def on_issue(self, row, call, query, body):
        ways = [name for name in PROJECTS[row.project] if name not in self.no_way_to]
        match call:
            case ("GET",):
                return self.issue(row, {name: value.split(",") for name, value in query.items()})
            case ("PUT",):
                self.edit(row, body["fields"])
            case "GET", "transitions":
                return {
                    "transitions": [
                        {"id": str(n), "name": "Go", "to": {"name": w}} for n, w in enumerate(ways)
                    ]
                }
            case "POST", "transitions":
                row.state = ways[int(body["transition"]["id"])]
            case "GET", "comment":
                hidden = {} if query.get("expand") == "properties" else {"properties": []}
                return self.numbered("comments", [comment | hidden for comment in row.comments], query)
            case "POST", "comment":
                assert not adf_problems(body["body"])
                row.comments.append({"author": {"displayName": "Key Owner"}, **body})
                return {"id": self.new_id()}
            case "GET", "remotelink":
                return [{"id": link["id"], "object": {"url": link["url"]}} for link in row.links[::-1]]
            case "POST", "remotelink":
                assert len(body["globalId"]) <= 255
                if body["globalId"] not in [link.get("globalId") for link in row.links]:
                    row.links.append({"id": next(self.ticks), "globalId": body["globalId"], **body["object"]})
                return {}
            case _:
                raise AssertionError(call)
        return None

    def create(self, body):
        if self.required:
            raise Reply(400, **{name: f"{name} is required." for name in self.required})
        key = f"{body['fields']['project']['key']}-{next(self.numbers)}"
        row = Row(self.new_id(), key, "", None, by_api=True, indexed=not self.lagging)
        row.properties = {found["key"]: found["value"] for found in body.get("properties", [])}
        self.edit(row, body["fields"])
        self.rows.append(row)
        return {"id": row.id, "key": row.key}

    def edit(self, row, fields):
        if not re.fullmatch(r".{1,255}", title := fields.get("summary", row.title)):
            raise Reply(400, summary="Summary must be one line of up to 255 characters.")
        if "description" in fields:
            assert not adf_problems(fields["description"])
            if len(json.dumps(fields["description"], separators=(",", ":"), ensure_ascii=False)) > 32_767:
                raise Reply(400, description="CONTENT_LIMIT_EXCEEDED")
        row.title, row.description = title, fields.get("description", row.description)

    def search(self, body):
        rows, at = [row for row in self.rows if row.indexed and not row.deleted], 0
        while at < len(body["jql"]):
            if not (clause := CLAUSE.match(body["jql"], at)):
                raise Reply(400, f"Error in the JQL Query at character {at}.")
            value = json.loads(clause[2]) if clause[2].startswith('"') else clause[2]
            self.holds(Row("", "ENG-0", "", None), clause[1], value)  # refuses an unknown field
            rows, at = [row for row in rows if self.holds(row, clause[1], value)], clause.end()
        end = int(body.get("nextPageToken", 0)) + PAGE
        more = {"nextPageToken": str(end)} if end < len(rows) else {}
        return {
            "issues": [self.issue(row, body) for row in rows[end - PAGE : end]],
            "isLast": not more,
            **more,
        }

    def holds(self, row, name, value):
        known = {
            "project": row.project == value,
            "labels": value in row.labels,
            "statusCategory": (PROJECTS[row.project][row.state] == "new") == (value == "To Do"),
            "creator": row.by_api == (value == "currentUser()"),
            "created": True,
        }
        if name not in known:
            raise Reply(400, f"Field '{name}' does not exist.")
        return known[name]

    def numbered(self, name, items, query):
        start = int(query.get("startAt", 0))
        return {name: items[start : start + PAGE], "startAt": start, "maxResults": PAGE, "total": len(items)}

    def issue(self, row, asked):
        fields = {
            "summary": row.title,
            "description": row.description,
            "status": status(row.project, row.state),
            "resolution": row.resolution and {"name": row.resolution},
            "project": {"key": row.project},
            "issuetype": {"name": "Task"},
        }
        return {
            "id": row.id,
            "key": row.key,
            "fields": {name: fields[name] for name in asked.get("fields", [])},
            "properties": {k: v for k, v in row.properties.items() if k in asked.get("properties", [])},
        }
