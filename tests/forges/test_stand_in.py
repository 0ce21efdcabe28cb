"""Checks the GitHub stand-in, and what codabot sends it, against three accounts of GitHub by others.

`.ci/run` fetches them from npm: GitHub's OpenAPI description, its GraphQL schema, and the emulator `emulate`.
"""

import json
import re
import subprocess
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import graphql
import httpx
import jsonschema
import pytest

from codabot.demo.loopback import Response
from codabot.forges.forge import NotYet
from codabot.forges.github.forge import GitHub
from codabot.forges.site import conversation_of
from codabot.net.errors import ApiRefused
from tests.forges.fake_github import GRAPHQL, REPO, TOKEN
from tests.support.waiting import lacking, need

pytestmark = pytest.mark.thorough
CACHE = Path(__file__).parents[2] / ".cache"
NAME = "acme/calc"
EMULATOR = """
import { createEmulator } from "emulate";
const seed = JSON.parse(process.argv[1]);
const emulator = await createEmulator({ service: "github", port: 0, hostname: "127.0.0.1", seed });
console.log(new URL(emulator.url).port);
"""


@cache
def fetched(name):
    return json.loads((CACHE / name).read_text()) if (CACHE / name).exists() else lacking(f".cache/{name}")


def resolved(node):
    while "$ref" in node:
        steps, node = node["$ref"].split("/")[1:], fetched("github-openapi.json")
        for step in steps:
            node = node[step]
    return node


def faults(value, schema, where="", whole=False):
    """What is wrong with a value. It may have no field that isn't described, and with `whole` lack none."""
    schema = resolved(schema)
    if value is None:
        return [] if schema.get("nullable") else [f"{where} is null"]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return min((faults(value, choice, where, whole) for choice in choices), key=len)
    parts = [resolved(part) for part in schema.get("allOf", [schema])]
    own = {key: schema[key] for key in ("type", "enum", "maxLength") if key in schema}
    found = [f"{where}: {error.message}" for error in jsonschema.Draft4Validator(own).iter_errors(value)]
    if isinstance(value, list) and "items" in schema:
        found += [fault for item in value for fault in faults(item, schema["items"], f"{where}[]", whole)]
    if isinstance(value, dict):
        fields = {name: field for part in parts for name, field in part.get("properties", {}).items()}
        found += [
            f"{where}.{name} is missing" for name in schema.get("required", []) if whole and name not in value
        ]
        for name, inner in value.items():
            unknown = [f"{where}.{name} is not described"]
            found += faults(inner, fields[name], f"{where}.{name}", whole) if name in fields else unknown
    return found


def operation_of(request):
    path = request.path.removeprefix("/api/v3")
    described = fetched("github-openapi.json")["paths"]
    matching = [
        template
        for template, methods in described.items()
        if request.method.lower() in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
    ]
    return described[min(matching, key=lambda template: template.count("{"))][request.method.lower()]


def rest_faults(request, response):
    operation = operation_of(request)
    known = {resolved(parameter)["name"] for parameter in operation["parameters"]}
    found = [f"?{name} is not described" for name, _ in parse_qsl(request.query) if name not in known]
    if request.body:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        found += faults(json.loads(request.body), schema, "request", whole=True)
    if response.status != 304:  # any GET may be conditional
        if (answer := operation["responses"].get(str(response.status))) is None:
            return [*found, f"status {response.status} is not described"]
        if response.body:
            schema = resolved(answer)["content"]["application/json"]["schema"]
            body = json.loads(response.body)
            if response.status >= 400:
                body.pop("status")  # GitHub sends it with each error, and describes it for only some
            found += faults(body, schema, "answer")
    return [f"{operation['operationId']}: {fault}" for fault in found]


def graphql_faults(schema, request, response):
    """Running the document on GitHub's schema, over the stand-in's answer, must give that answer back."""
    asked, answer = json.loads(request.body), json.loads(response.body)["data"]

    def type_of(value, info, abstract):
        return "PullRequest" if abstract.name == "Node" else "RemovedFromMergeQueueEvent"

    result = graphql.graphql_sync(
        schema, asked["query"], answer, variable_values=asked["variables"], type_resolver=type_of
    )
    return [str(error) for error in result.errors or []] + (
        [] if result.data == answer else [str(result.data)]
    )


@pytest.fixture
def forge(world, github, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    with closing(GitHub(f"{github.url}/api/v3")) as forge:
        yield forge


def use_everything(github, forge):
    github.commit("work", {"calc.py": "ours\n"})
    github.git("branch", "other", "main")
    pull = forge.open_draft(NAME, "work", "other", "A title", "A body")
    with pytest.raises(ApiRefused):
        forge.open_draft(NAME, "work", "other", "Again", "", fork=NAME)
    forge.find(NAME, "work")
    forge.describe(NAME, 1, "Another")
    forge.retarget(NAME, 1, "main")
    forge.mark_ready(NAME, pull)
    github.protect(["tests"], approvals=1)
    reviewing = {"required_approving_review_count": 2, "allowed_merge_methods": ["merge", "rebase"]}
    github.rules = [
        {"type": "required_status_checks", "parameters": {"required_status_checks": [{"context": "lint"}]}},
        {"type": "pull_request", "parameters": reviewing},
        {"type": "required_linear_history"},
    ]
    github.check("tests", "failure", "FAILED")
    github.check("tests", "skipped", "Not run", suite=2)
    github.status("lint", "success")
    github.review("writer", "CHANGES_REQUESTED", "Nearly", "one")
    forge.ci_log(NAME, forge.ci_results(NAME, pull.head).checks[0])
    forge.line_comments(NAME, 1, forge.reviews(NAME, 1)[0])
    conversation_of(forge, NAME).comments(1)
    assert (forge.may_write(NAME, "writer"), forge.may_write(NAME, "nobody")) == (True, False)
    rules = forge.merge_rules(NAME, pull := forge.get(NAME, 1))
    assert (rules.checks, rules.approvals_missing, rules.methods) == (["tests", "lint"], 2, ["rebase"])

    github.check("tests", "success")
    github.review("writer", "APPROVED")
    github.has_queue = True
    forge.enqueue(NAME, pull)
    assert forge.merge_rules(NAME, pull).in_queue
    forge.dequeue(NAME, pull)
    assert forge.merge_rules(NAME, pull).left_queue_because == "manual"
    for has_queue, head in ((True, pull.head), (False, "0" * 40)):
        github.has_queue = has_queue
        with pytest.raises(NotYet):
            forge.merge(NAME, replace(pull, head=head), "squash", "Title", "Message")
    forge.merge(NAME, pull, "squash", "Title", "Message")
    forge.get(NAME, 1)


def test_each_call_and_answer_is_as_github_describes_it(github, forge):
    use_everything(github, forge)
    rest = [(request, response) for request, response in github.calls if request.path != GRAPHQL]
    assert sorted({fault for call in rest for fault in rest_faults(*call)}) == []
    for route in github.routes:
        pattern = route.replace(" ", f" {REPO}")
        assert any(re.fullmatch(pattern, f"{request.method} {request.path}") for request, _ in rest), route
    wrong = Response.json({"full_name": 1, "made_up": True, "owner": None})
    assert len(rest_faults(next(request for request, _ in rest if request.path == REPO), wrong)) == 3

    description = fetched("github-schema.json")
    schema = graphql.build_client_schema(description.get("data", description), assume_valid=True)
    queries = [(request, response) for request, response in github.calls if request.path == GRAPHQL]
    assert len({json.loads(request.body)["query"] for request, _ in queries}) == 4
    assert [fault for call in queries for fault in graphql_faults(schema, *call)] == []
    request, response = next(call for call in queries if b"isInMergeQueue" in call[0].body)
    misspelt = replace(request, body=request.body.replace(b"isInMergeQueue", b"inMergeQueue"))
    assert graphql_faults(schema, misspelt, response)


class Emulated:
    """The emulator, with those of the stand-in's methods that it has routes for."""

    def __init__(self, url):
        self.url = url
        self._client = httpx.Client(base_url=f"{url}/repos/{NAME}/")

    def call(self, method, path, token=TOKEN, **body):
        headers = {"Authorization": f"Bearer {token}"}
        response = self._client.request(method, path, json=body or None, headers=headers)
        assert response.is_success, f"{path}: {response.text}"
        return response.json() if response.content else None

    def commit(self, branch, files):
        self.call(
            "POST",
            "git/refs",
            ref=f"refs/heads/{branch}",
            sha=self.call("GET", "branches/main")["commit"]["sha"],
        )
        self.call("PUT", "contents/new.py", message="Add", content="bmV3Cg==", branch=branch)

    def check(self, name, conclusion):
        status = (
            {"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}
        )
        self.call(
            "POST", "check-runs", name=name, head_sha=self.call("GET", "pulls/1")["head"]["sha"], **status
        )

    def review(self, login, state, body="", *comments):
        event = {"APPROVED": "APPROVE", "CHANGES_REQUESTED": "REQUEST_CHANGES"}[state]
        lines = [{"path": "calc.py", "position": 1, "body": comment} for comment in comments]
        self.call("POST", "pulls/1/reviews", f"token-of-{login}", event=event, body=body, comments=lines)

    def close(self):
        self._client.close()


@pytest.fixture
def emulated(world):
    if not (CACHE / "emulate/node_modules/emulate").exists():
        lacking(".cache/emulate")
    users = {TOKEN: "acme", "token-of-writer": "writer"}
    seed = {
        "tokens": {token: {"login": login, "scopes": ["repo"]} for token, login in users.items()},
        "github": {
            "users": [{"login": login} for login in (*users.values(), "reader")],
            "repos": [{"owner": "acme", "name": "calc", "auto_init": True}],
        },
    }
    command = [need("node"), "--input-type=module", "-e", EMULATOR, json.dumps(seed)]
    with subprocess.Popen(command, cwd=CACHE / "emulate", stdout=subprocess.PIPE, text=True) as process:
        try:
            with closing(Emulated(f"http://127.0.0.1:{int(process.stdout.readline())}")) as server:
                server.call("PUT", "collaborators/writer", permission="push")
                server.call("PUT", "collaborators/reader", permission="pull")
                yield server
        finally:
            process.kill()


def story(server, forge):
    """What codabot's client makes of one pull request's life. The emulator has no GraphQL and no statuses."""

    def seen(pull):
        return pull.number, pull.state, pull.base, pull.title, pull.body, pull.draft, bool(pull.merged_as)

    def merge(sha):
        wanted = {"sha": sha, "merge_method": "squash", "commit_title": "Title", "commit_message": "Message"}
        try:
            return forge.api.write("PUT", f"repos/{NAME}/pulls/1/merge", wanted)["merged"]
        except ApiRefused as error:
            return error.status in (405, 409, 422) and "not yet"

    server.commit("work", {"new.py": "new\n"})
    yield forge.check(NAME), forge.find(NAME, "work")
    yield seen(pull := forge.open_draft(NAME, "work", "main", "A title", "A body"))
    forge.describe(NAME, 1, "Another")
    yield seen(forge.find(NAME, "work")), forge.find(NAME, "main"), merge(pull.head)
    for name, conclusion in (("tests", "failure"), ("lint", "success"), ("slow", None), ("tests", "success")):
        server.check(name, conclusion)
    yield {check.name: check.state for check in forge.ci_results(NAME, pull.head).checks}
    server.review("writer", "CHANGES_REQUESTED", "Nearly", "one", "two", "three")
    server.review("writer", "APPROVED")
    reviews = forge.reviews(NAME, 1)
    yield [(review.author, review.state, review.body) for review in reviews]
    yield [(comment.path, comment.body) for comment in forge.line_comments(NAME, 1, reviews[0])]
    yield [forge.may_write(NAME, user) for user in ("writer", "reader", "nobody")]
    forge.api.write("PATCH", f"repos/{NAME}/pulls/1", {"draft": False})  # both take this, in place of GraphQL
    yield merge("0" * 40), merge(pull.head), merge(pull.head), seen(forge.get(NAME, 1))


def test_the_stand_in_and_the_emulator_tell_the_client_the_same(github, forge, emulated):
    with closing(GitHub(emulated.url)) as other:
        told = list(story(emulated, other))
    assert list(story(github, forge)) == told
    assert told[-1] == ("not yet", True, "not yet", (1, "merged", "main", "A title", "Another", False, True))
