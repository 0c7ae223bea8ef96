"""A proxy between Codex and the model's server, which records what Codex does not report.

Codex drops refusals, rewords errors, and does not say which model replied.

For a model that Codex doesn't know, the relay also rewrites requests in the plain Responses API.
Codex wraps MCP tools in a namespace, puts images in tool results, and sends the system prompt as a
developer message. Local servers drop or reject each of those, and Codex has no setting to turn them
off.
"""

import functools
import itertools
import json
import uuid
from collections.abc import AsyncIterator, Collection, Iterable, Mapping

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from rpent_nb.errors import format_error
from rpent_nb.planners.codex import shell
from rpent_nb.planners.common.client import http_transport
from rpent_nb.planners.common.faults import ProviderFailure, classify, network_failure
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.mcp_server import NAMESPACE
from rpent_nb.planners.common.responses_api import call_within_limit, complete_item, text_of
from rpent_nb.tools.argument_limit import MAX_CALL_ID_CHARS

_TIMEOUT = httpx2.Timeout(None, connect=30)
_PER_HOP_HEADERS = (
    "host",
    "authorization",
    "connection",
    "transfer-encoding",
    "accept-encoding",
)
_BODY_HEADERS = ("content-length", "content-encoding")


def _text(parts: Iterable[Json]) -> str:
    return "\n".join(part.get("text", "") for part in parts)


def plain_request(body: Json) -> Json:
    """Rewrite one of Codex's request bodies in the plain Responses API, for a local server.

    Our tools become top-level functions, the system and developer messages are merged into
    `instructions`, and images move from tool results to a user message after them.
    """
    system = [body["instructions"]] if body.get("instructions") else []
    items: list[Json] = []
    image_parts: list[Json] = []
    for item in body["input"]:
        if image_parts and item.get("type") != "function_call_output":
            items.append({"type": "message", "role": "user", "content": image_parts})
            image_parts = []
        if item.get("role") in ("system", "developer"):
            system.append(_text(item["content"]))
        elif isinstance(parts := item.get("output"), list):
            kinds = [part["type"] for part in parts]
            # The text just before the first image is its caption, and moves with it.
            split_at = (
                max(kinds.index("input_image") - 1, 0) if "input_image" in kinds else len(parts)
            )
            items.append(item | {"output": _text(parts[:split_at])})
            image_parts += parts[split_at:]
        else:
            items.append({key: value for key, value in item.items() if key != "namespace"})
    if image_parts:
        items.append({"type": "message", "role": "user", "content": image_parts})
    items = [complete_item(item, position) for position, item in enumerate(items)]
    our_namespaces = (tool for tool in body.get("tools", ()) if tool.get("name") == NAMESPACE)
    other_fields = {key: value for key, value in body.items() if key != "client_metadata"}
    tools = [function for tool in our_namespaces for function in tool["tools"]]
    tools += [tool for tool in body.get("tools", ()) if tool.get("name") in shell.TOOLS]
    return other_fields | {"instructions": "\n\n".join(system), "input": items, "tools": tools}


def without_cut_reasoning(items: list[Json]) -> list[Json]:
    """Return the items without any reasoning that no message or call follows.

    A truncated reply leaves such reasoning behind, and OpenAI rejects it.
    """
    kept: list[Json] = []
    for item, following in itertools.pairwise([*items, {"role": "user"}]):
        kept.append(item)
        if following.get("role") in ("user", "developer"):
            while kept and kept[-1].get("type") == "reasoning":
                kept.pop()
    return kept


def namespaced_line(line: bytes, names: Collection[str]) -> bytes:
    """Return a line of a streamed reply, with calls of our tools put back in their namespace.

    Args:
        line: A line of server-sent events.
        names: The names of our tools.
    """
    if not line.startswith(b"data:") or b'"function_call"' not in line:
        return line
    try:
        event = json.loads(line.removeprefix(b"data:"))
        items = [event["item"]] if "item" in event else event["response"]["output"]
        for item in items:
            name = item.get("name", "").removeprefix(NAMESPACE).lstrip("_.")
            if name in names:
                item.update(name=name, namespace=NAMESPACE)
    except (ValueError, LookupError, TypeError, AttributeError):
        return line  # Leave it to Codex to report a malformed event.
    return b"data: " + json.dumps(event).encode()


class Relay:
    """Forwards Codex's requests to the model's server, and inspects the replies.

    Args:
        url: The server's base URL.
        key: The API key, or None if the server needs none.
        names: The names of our tools.

    Attributes:
        is_plain: Whether requests are rewritten by `plain_request`.
        failure: The server's original error, if the latest request failed.
        refusal: The model's reason, once it has declined.
        model: The model that the latest reply names.
    """

    def __init__(self, url: str, key: str | None, names: Collection[str]) -> None:
        self.is_plain = False
        self.failure: ProviderFailure | None = None
        self.refusal: str | None = None
        self.model: str | None = None
        self._url = url
        self._key = key
        self._names = names
        self._call_ids: set[str] = set()

    @functools.cached_property
    def _client(self) -> httpx2.AsyncClient:
        # Created on first use, so that it belongs to the thread that serves Codex.
        return httpx2.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            # With no idle connections there is nothing to close afterwards.
            transport=http_transport(self._url, limits=httpx2.Limits(max_keepalive_connections=0)),
        )

    async def forward(self, request: Request) -> Response:
        """Forward one request from Codex, and return the server's streamed reply or its error."""
        body = await request.json()
        self.failure = None
        body["input"] = without_cut_reasoning(body["input"])
        self._call_ids = {item["call_id"] for item in body["input"] if "call_id" in item}
        headers = {} if self.is_plain else _forwarded_headers(request.headers)
        body = plain_request(body) if self.is_plain else body
        try:
            upstream_request = self._client.build_request(
                "POST", "responses", json=body, headers=headers
            )
            reply = await self._client.send(upstream_request, stream=True)
            if reply.is_success and "json" not in reply.headers.get("content-type", ""):
                return StreamingResponse(
                    self._stream(reply), headers=_forwarded_headers(reply.headers)
                )
            await reply.aread()
        except httpx2.HTTPError as error:
            self.failure = network_failure(format_error(error))
            return Response(status_code=502)
        self.failure = classify(reply.status_code, reply.text, reply.headers)
        return Response(
            reply.content, self.failure.status or 502, _forwarded_headers(reply.headers)
        )

    async def _stream(self, reply: httpx2.Response) -> AsyncIterator[bytes]:
        unsent = bytearray()
        try:
            async for chunk in reply.aiter_bytes():
                unsent += chunk
                if b"\n" in chunk:
                    *lines, partial_line = bytes(unsent).split(b"\n")
                    unsent = bytearray(partial_line)
                    yield b"".join(self._process_line(line) + b"\n" for line in lines)
            yield bytes(unsent)
        except httpx2.HTTPError:
            pass  # Codex sees that the stream ended early, and asks again.
        finally:
            await reply.aclose()

    def _process_line(self, line: bytes) -> bytes:
        """Record a stream line's model, error or refusal, and fit a call to be sent back.

        The call gets a unique id, and is cut if it is oversized, so that Codex never has it all.
        """
        if self.is_plain:
            line = namespaced_line(line, self._names)
        try:
            event = json.loads(line.removeprefix(b"data:"))
            response = event.get("response") or {}
            item = event.get("item") or {}
            self.model = response.get("model") or self.model
            if response.get("error") or event.get("error") or event["type"] == "error":
                self.failure = classify(None, response or event)
            if event["type"] != "response.output_item.done":
                return line
            self.refusal = self.refusal or text_of(item.get("content"), "refusal") or None
        except (ValueError, LookupError, TypeError, AttributeError):
            return line  # It is not an event, or is a malformed one that Codex will report.
        if item.get("type") != "function_call":
            return line
        item.update(call_within_limit(item))
        call_id = str(item.get("call_id") or "")
        if not 0 < len(call_id) <= MAX_CALL_ID_CHARS or call_id in self._call_ids:
            item["call_id"] = f"call_{uuid.uuid4().hex[:24]}"
        self._call_ids.add(item["call_id"])
        return b"data: " + json.dumps(event).encode()


def _forwarded_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers without those that describe one connection or the body's encoding."""
    left_out = (*_PER_HOP_HEADERS, *_BODY_HEADERS)
    return {name: value for name, value in headers.items() if name.lower() not in left_out}
