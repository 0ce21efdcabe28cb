"""Transcript lines in the shapes that the two CLIs write."""

import json
import uuid
from pathlib import Path

A, B, C = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "abc")
NOON = "2026-03-10T12:00:00.000Z"


def line(kind, content, session=A, at=NOON, cwd="/code/shop", message=None, **more):
    record = {"type": kind, "uuid": str(uuid.uuid4()), "sessionId": session, "timestamp": at, "cwd": cwd}
    return (
        record
        | {"gitBranch": "main", "message": {"role": kind, "content": content, **(message or {})}}
        | more
    )


def prompt(text, **more):
    return line("user", text, **more)


def reply(text, id=None, tokens=(10, 2, 0, 0), model="claude-opus-5", **more):
    names = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    message = {"id": id or uuid.uuid4().hex, "model": model, "usage": dict(zip(names, tokens, strict=True))}
    blocks = [{"type": "text", "text": text}] if isinstance(text, str) else text
    return line("assistant", blocks, message=message, **more)


def tool(name, arguments, result, **more):
    call = uuid.uuid4().hex
    return [
        reply([{"type": "tool_use", "id": call, "name": name, "input": arguments}], **more),
        line("user", [{"type": "tool_result", "tool_use_id": call, "content": result}], **more),
    ]


def codex(kind, at=NOON, **payload):
    return {"timestamp": at, "type": kind, "payload": payload}


def codex_turn(turn, text, totals, at=NOON):
    """A turn as versions without `token_usage_record` write it: each count comes twice."""
    lines = [codex("turn_context", at, turn_id=turn, model="gpt-5.5")]
    lines.append(codex("response_item", at, type="message", role="user", content=[{"text": text}]))
    lines.append(codex("event_msg", at, type="token_count", info=None))
    for total in totals:
        last = {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 20}
        info = {"last_token_usage": last, "total_token_usage": {name: n * total for name, n in last.items()}}
        lines += [codex("event_msg", at, type="token_count", info=info)] * 2
    return lines


def encode(lines):
    return b"".join(one if isinstance(one, bytes) else json.dumps(one).encode() + b"\n" for one in lines)


def write(path, lines, mode="wb"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(encode(lines))
    return path


def claude_file(session=A):
    return Path.home() / ".claude/projects/-code-shop" / f"{session}.jsonl"


def codex_file(session):
    return Path.home() / ".codex/sessions/2026/03/10" / f"rollout-2026-03-10T12-00-00-{session}.jsonl"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
