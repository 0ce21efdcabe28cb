"""Gemini's wire format, for the scripted model: a request in the Messages API's shape, and a reply."""

import json

from codabot.demo.loopback import Json, Response


def as_messages(body: Json) -> Json:
    tools = [tool for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])]
    messages = [
        {"role": item["role"], "content": [block for part in item["parts"] if (block := _block(part))]}
        for item in body["contents"]
    ]
    return {**body, "tools": tools, "messages": messages}


def _block(part: Json) -> Json | None:
    if result := part.get("functionResponse"):
        return {"type": "tool_result", "content": "\n".join(map(str, result["response"].values()))}
    return {"type": "text", "text": part["text"]} if "text" in part else None


def reply(part: Json, tokens: tuple[int, int, int], *, streamed: bool) -> Response:
    """`tokens` are the input with its cached part, that part, and the output."""
    names = ("promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount")
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": dict(zip(names, tokens, strict=True), totalTokenCount=tokens[0] + tokens[2]),
    }
    if not streamed:
        return Response.json(whole)
    return Response(f"data: {json.dumps(whole)}\n\n".encode(), headers={"Content-Type": "text/event-stream"})
