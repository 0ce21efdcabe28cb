"""A stand-in for Linear. It executes GraphQL, after checking it against Linear's schema if that is here."""

import time
import uuid
from functools import cache

import graphql
from graphql.execution.values import get_variable_values

from tests.trackers.schemas import linear_schema
from tests.trackers.stand_in import PAGE, Row, StandIn

KEY = "lin_api_made_up_for_these_tests"
STATES = {
    "Backlog": "backlog",
    "In Review": "started",
    "Todo": "unstarted",
    "In Progress": "started",
    "Done": "completed",
    "Duplicate": "duplicate",
    "Canceled": "canceled",
}
TEAMS = {"ENG": STATES, "OPS": {"Todo": "unstarted", "Doing": "started", "Shipped": "completed"}}
SCHEMA = graphql.build_schema("""
  scalar IssueFilter scalar Filter scalar IssueCreateInput scalar IssueUpdateInput
  scalar AttachmentCreateInput scalar CommentCreateInput
  type PageInfo { hasNextPage: Boolean! endCursor: String }
  type Node { id: ID name: String type: String position: Float url: String body: String createdAt: String
    user: Node }
  type Nodes { nodes: [Node!]! pageInfo: PageInfo! }
  type Issue { id: ID! identifier: String! url: String! title: String! description: String trashed: Boolean
    state: Node! team: Node! comments(after: String): Nodes! attachments(after: String): Nodes! }
  type Issues { nodes: [Issue!]! pageInfo: PageInfo! }
  type Payload { success: Boolean! issue: Issue }
  type Query { viewer: Node! teams(filter: Filter): Nodes! issue(id: String!): Issue!
    workflowStates(filter: Filter, after: String): Nodes!
    issues(filter: IssueFilter, includeArchived: Boolean, after: String): Issues! }
  type Mutation { issueCreate(input: IssueCreateInput!): Payload!
    issueUpdate(id: String!, input: IssueUpdateInput!): Payload!
    attachmentCreate(input: AttachmentCreateInput!): Payload!
    commentCreate(input: CommentCreateInput!): Payload! }
""")


@cache
def parsed(query):
    document = graphql.parse(query)
    for schema in filter(None, (SCHEMA, linear_schema())):
        assert not (errors := graphql.validate(schema, document)), errors
    return document


def refusal(message):
    return graphql.GraphQLError(message, extensions={"code": "INPUT_ERROR"})


def page(nodes, after=None):
    end = int(after or 0) + PAGE
    return {"nodes": nodes[end - PAGE : end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": end}}


def matches(value, condition):
    tests = {
        "eq": lambda wanted: value == wanted,
        "in": lambda wanted: value in wanted,
        "eqIgnoreCase": lambda wanted: value.lower() == wanted.lower(),
        "some": lambda wanted: any(matches(item, wanted) for item in value),
    }
    return all(tests[k](v) if k in tests else matches(value[k], v) for k, v in condition.items())


class FakeLinear(StandIn):
    kind = "linear"

    @property
    def hosts(self):
        return {"linear_api_url": f"{self.url}/graphql"}

    @property
    def secrets(self):
        return {"LINEAR_API_KEY": KEY}

    def address(self, row):
        return f"https://linear.app/acme/issue/{row.key}/a-slug"

    def new_id(self):
        return str(uuid.UUID(int=next(self.ticks), version=4))

    def write_description(self, row, text):
        """Linear keeps a document, and gives back its own spelling of the markdown."""
        row.description = text.replace("\n- ", "\n* ").strip() or None

    def description(self, row):
        return row.description or ""

    def say(self, row, body, author="Reporter", id=None):
        row.comments.append({"id": id, "body": body, "user": {"name": author}, "createdAt": next(self.ticks)})

    def said(self, row):
        return [comment["body"] for comment in row.comments]

    def is_write(self, request):
        return request.body["query"].startswith("mutation")

    def is_create(self, request):
        return "issueCreate" in request.body["query"]

    def rate_limit(self):
        headers = {
            "X-RateLimit-Requests-Remaining": 0,
            "X-RateLimit-Requests-Reset": int((time.time() + self.retry_after) * 1000),
            "X-RateLimit-Complexity-Remaining": 9000,
            "X-RateLimit-Complexity-Reset": int((time.time() + 3000) * 1000),
        }
        return 400, {"errors": [{"message": "Too many", "extensions": {"code": "RATELIMITED"}}]}, headers

    def answer(self, request):
        if request.headers.get("Authorization") != KEY:
            return 400, {"errors": [{"message": "No", "extensions": {"code": "AUTHENTICATION_ERROR"}}]}, {}
        document, variables = parsed(request.body["query"]), request.body["variables"]
        if real := linear_schema():
            coerced = get_variable_values(real, document.definitions[0].variable_definitions or (), variables)
            assert not isinstance(coerced, list), coerced
        result = graphql.execute_sync(SCHEMA, document, Resolvers(self), variable_values=variables)
        assert all(error.extensions for error in result.errors or []), result.errors
        return 200, result.formatted, {}


class Resolvers:
    def __init__(self, linear):
        self.linear = linear
        self.viewer = {"name": "Key Owner"}

    def teams(self, _, filter):
        return page([team for key in TEAMS if matches(team := self._team(key), filter)])

    def workflowStates(self, _, filter, after=None):
        states = [self._state(team, name) for team in TEAMS for name in TEAMS[team]]
        return page([state for state in states if matches(state, filter)], after)

    def issue(self, _, id):
        return self._issue(self._row(id))

    def issues(self, _, filter, includeArchived, after=None):
        rows = [row for row in self.linear.rows if includeArchived or not row.deleted]
        return page([issue for row in rows if matches(issue := self._issue(row), filter)], after)

    def issueCreate(self, _, input):
        if uuid.UUID(input["id"]).version != 4:
            raise refusal("id must be a UUID")
        if self.linear.find(input["id"]):
            raise refusal("conflict on insert of Issue")
        key = f"{input['teamId'].removeprefix('team-')}-{next(self.linear.numbers)}"
        self.linear.rows.append(Row(input["id"], key, "", None, by_api=True))
        return self.issueUpdate(_, input["id"], input)

    def issueUpdate(self, _, id, input):
        row = self._row(id)
        if "stateId" in input:
            team, _, state = input["stateId"].partition("/")
            if team != row.project:
                raise refusal("Discrepancy between issue team and state")
            row.state = state
        if "description" in input:
            self.linear.write_description(row, input["description"])
        row.title = input.get("title", row.title)
        return {"success": True, "issue": self._issue(row)}

    def attachmentCreate(self, _, input):
        row = self._row(input["issueId"])
        if input["url"] not in self.linear.addresses(row):
            row.links.append({**input, "createdAt": next(self.linear.ticks)})
        return {"success": True}

    def commentCreate(self, _, input):
        row = self._row(input["issueId"])
        if any(comment["id"] == input["id"] for comment in row.comments):
            raise refusal("conflict on insert of Comment")
        self.linear.say(row, input["body"], "Key Owner", input["id"])
        return {"success": True}

    def _row(self, id):
        if row := self.linear.find(id):
            return row
        raise refusal("Entity not found: Issue")

    def _team(self, key):
        return {"id": f"team-{key}", "key": key}

    def _state(self, team, name):
        position = 1000 if name == "In Review" else 1
        kind = TEAMS[team][name]
        return {
            "id": f"{team}/{name}",
            "name": name,
            "type": kind,
            "position": position,
            "team": self._team(team),
        }

    def _issue(self, row):
        return {
            "id": row.id,
            "identifier": row.key,
            "url": self.linear.address(row),
            "title": row.title,
            "description": row.description,
            "trashed": row.deleted or None,
            "state": self._state(row.project, row.state),
            "team": self._team(row.project),
            "labels": [{"name": name} for name in row.labels],
            "comments": lambda _, after=None: page(row.comments[::-1], after),
            "attachments": lambda _, after=None: page(row.links[::-1], after),
        }
