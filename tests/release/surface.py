"""Lists the names that users and other programs rely on, one string for each."""

import json
import re
import subprocess
import sys
import typing

import click
import httpx
from pydantic import BaseModel

from codabot.cli.main import main
from codabot.config.settings import RepoSettings, UserSettings
from tests.support.waiting import until


def commands(command=main, path="codabot"):
    """Every command, hidden ones too, with its flags and their choices."""
    yield path
    for option in [param for param in command.params if isinstance(param, click.Option)]:
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{path} {flag}"
            yield from (f"{path} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def settings():
    return [*_keys(UserSettings, "user: "), *_keys(RepoSettings, "repo: ")]


def _keys(annotation, prefix):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (key := f"{prefix}{field.alias or name}")
            yield from _keys(field.annotation, f"{key}.")
    for inner in typing.get_args(annotation):
        yield from _keys(inner, prefix)


def web_client(world):
    """A client of the running bot's page and API."""
    link = until(
        lambda: re.search(r"http://[\w.]+:\d+", world.cli("open", "--print", ok=None).stdout), "the page"
    )
    token = world.cli("open", "--token").stdout.strip()
    headers = {"Authorization": f"Bearer {token}"}
    client = httpx.Client(base_url=link[0], headers=headers, trust_env=False, timeout=120)
    world.callback(client.close)
    return client


def api(description):
    """The routes, parameters, schemas and fields of an OpenAPI description."""
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            yield f"{route} is {operation['operationId']}"
            yield from (f"{route} {parameter['name']}" for parameter in operation.get("parameters", ()))
    for name, schema in description["components"]["schemas"].items():
        yield name
        yield from (f"{name}.{field}" for field in schema.get("properties", ()))


def mcp_tools(world, *arguments):
    """The tools, and their arguments, of the MCP server that Python starts with these arguments."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], cwd=world.repo, env=world.env, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        tools = json.loads(server.stdout.readline())["result"]["tools"]
    for tool in tools:
        yield tool["name"]
        yield from (f"{tool['name']} {argument}" for argument in tool["inputSchema"]["properties"])


def json_keys(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path} .{key}"
            yield from json_keys(inner, f"{path} .{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from json_keys(inner, path)
