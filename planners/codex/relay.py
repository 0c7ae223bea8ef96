"""Pass Codex's requests to a server that speaks only the plain Responses API.

Codex wraps MCP tools in a namespace, puts images in tool results, and sends the system prompt as
a developer's message. Local servers drop or reject each of those, and Codex has no setting for it.
"""

import functools
import json
from collections.abc import AsyncIterator, Collection, Iterable

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from rpent_nb.errors import describe
from rpent_nb.planners.bridge import NAMESPACE
from rpent_nb.planners.codex import shell
from rpent_nb.planners.online import Json

_TIMEOUT = httpx2.Timeout(None, connect=30)


def _text(parts: Iterable[Json]) -> str:
    return "\n".join(part.get("text", "") for part in parts)


def plain_request(body: Json) -> Json:
    """Our tools as functions, one system prompt, and images in a message after the results."""
    system = [body["instructions"]] if body.get("instructions") else []
    items: list[Json] = []
    pictures: list[Json] = []
    for item in body["input"]:
        if pictures and item.get("type") != "function_call_output":
            items.append({"type": "message", "role": "user", "content": pictures})
            pictures = []
        if item.get("role") in ("system", "developer"):
            system.append(_text(item["content"]))
        elif isinstance(parts := item.get("output"), list):
            kinds = [part["type"] for part in parts]
            # The text before the first image is that image's caption.
            cut = max(kinds.index("input_image") - 1, 0) if "input_image" in kinds else len(parts)
            items.append(item | {"output": _text(parts[:cut])})
            pictures += parts[cut:]
        else:
            items.append({key: value for key, value in item.items() if key != "namespace"})
    if pictures:
        items.append({"type": "message", "role": "user", "content": pictures})
    ours = (tool for tool in body.get("tools", ()) if tool.get("name") == NAMESPACE)
    rest = {key: value for key, value in body.items() if key != "client_metadata"}
    tools = [function for tool in ours for function in tool["tools"]]
    tools += [tool for tool in body.get("tools", ()) if tool.get("name") in shell.TOOLS]
    return rest | {"instructions": "\n\n".join(system), "input": items, "tools": tools}


def namespaced_line(line: bytes, names: Collection[str]) -> bytes:
    """A line of the reply's stream, with any call of our tools put back in their namespace."""
    if not line.startswith(b"data:") or b'"function_call"' not in line:
        return line
    try:
        event = json.loads(line.removeprefix(b"data:"))
        for item in [event["item"]] if "item" in event else event["response"]["output"]:
            name = item.get("name", "").removeprefix(NAMESPACE).lstrip("_.")
            if name in names:
                item.update(name=name, namespace=NAMESPACE)
    except (ValueError, LookupError, TypeError, AttributeError):
        return line  # Codex says what is wrong with it.
    return b"data: " + json.dumps(event).encode()


class Relay:
    """Forwards to the base URL `url`, with `key`.

    Attributes:
        refusal: The status and text with which the latest request failed, if it did. Codex
            replaces some of those texts with its own. The status is None if no answer came.
    """

    def __init__(self, url: str, key: str | None, names: Collection[str]) -> None:
        self.refusal: tuple[int | None, str] | None = None
        self._url, self._key, self._names = url, key, names

    @functools.cached_property
    def _client(self) -> httpx2.AsyncClient:
        # Made late: it loads certificates, and a run with one of Codex's own models never uses it.
        return httpx2.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            # With no idle connections there is nothing to close afterwards.
            limits=httpx2.Limits(max_keepalive_connections=0),
        )

    async def forward(self, request: Request) -> Response:
        """Answer one request."""
        body, self.refusal = plain_request(await request.json()), None
        try:
            plain = self._client.build_request("POST", "responses", json=body)
            reply = await self._client.send(plain, stream=True)
            if reply.is_success:
                return StreamingResponse(self._stream(reply), media_type="text/event-stream")
            await reply.aread()
        except httpx2.HTTPError as error:
            self.refusal = None, describe(error)
            return Response(status_code=502)
        self.refusal = reply.status_code, reply.text
        wait = {key: value for key, value in reply.headers.items() if key == "retry-after"}
        return Response(reply.content, reply.status_code, wait)

    async def _stream(self, reply: httpx2.Response) -> AsyncIterator[bytes]:
        rest = b""
        try:
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield b"".join(namespaced_line(line, self._names) + b"\n" for line in lines)
            yield rest
        except httpx2.HTTPError:
            pass  # Codex sees that the stream ended early, and asks again.
        finally:
            await reply.aclose()
