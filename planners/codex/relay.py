"""Pass Codex's requests on to its server, and note what Codex does not tell of the replies.

Codex drops a refusal, rewords errors, and does not say which model replied. For a model that it
doesn't know, requests are also put in the plain Responses API: Codex wraps MCP tools in a
namespace, puts images in tool results, and sends the system prompt as a developer's message. Local
servers drop or reject each of those, and Codex has no setting for it.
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
from rpent_nb.planners.common.responses_api import complete_item, text_of

_TIMEOUT = httpx2.Timeout(None, connect=30)
_HEADERS_OF_ONE_HOP = (
    "host",
    "authorization",
    "connection",
    "transfer-encoding",
    "accept-encoding",
)
_HEADERS_OF_THE_BODY = ("content-length", "content-encoding")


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
    items = [complete_item(item, position) for position, item in enumerate(items)]
    ours = (tool for tool in body.get("tools", ()) if tool.get("name") == NAMESPACE)
    rest = {key: value for key, value in body.items() if key != "client_metadata"}
    tools = [function for tool in ours for function in tool["tools"]]
    tools += [tool for tool in body.get("tools", ()) if tool.get("name") in shell.TOOLS]
    return rest | {"instructions": "\n\n".join(system), "input": items, "tools": tools}


def without_cut_reasoning(items: list[Json]) -> list[Json]:
    """Drop reasoning that no message or call follows, as after a cut reply. OpenAI refuses it."""
    kept: list[Json] = []
    for item, following in itertools.pairwise([*items, {"role": "user"}]):
        kept.append(item)
        if following.get("role") in ("user", "developer"):
            while kept and kept[-1].get("type") == "reasoning":
                kept.pop()
    return kept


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
    """Forwards to the base URL `url`, with `key`. `names` are those of our tools.

    Attributes:
        is_plain: Whether requests are put in the plain Responses API.
        failure: Why the latest request failed, if it did, in the server's own words.
        refusal: The reason, once the model has declined.
        model: The model that the latest reply names.
    """

    def __init__(self, url: str, key: str | None, names: Collection[str]) -> None:
        self.is_plain = False
        self.failure: ProviderFailure | None = None
        self.refusal: str | None = None
        self.model: str | None = None
        self._url, self._key, self._names = url, key, names
        self._call_ids: set[str] = set()

    @functools.cached_property
    def _client(self) -> httpx2.AsyncClient:
        # Made late, on the thread that serves Codex.
        return httpx2.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            # With no idle connections there is nothing to close afterwards.
            transport=http_transport(self._url, limits=httpx2.Limits(max_keepalive_connections=0)),
        )

    async def forward(self, request: Request) -> Response:
        """Answer one request."""
        body, self.failure = await request.json(), None
        body["input"] = without_cut_reasoning(body["input"])
        self._call_ids = {item["call_id"] for item in body["input"] if "call_id" in item}
        headers = {} if self.is_plain else _passed_on(request.headers)
        body = plain_request(body) if self.is_plain else body
        try:
            onward = self._client.build_request("POST", "responses", json=body, headers=headers)
            reply = await self._client.send(onward, stream=True)
            if reply.is_success and "json" not in reply.headers.get("content-type", ""):
                return StreamingResponse(self._stream(reply), headers=_passed_on(reply.headers))
            await reply.aread()
        except httpx2.HTTPError as error:
            self.failure = network_failure(format_error(error))
            return Response(status_code=502)
        self.failure = classify(reply.status_code, reply.text, reply.headers)
        return Response(reply.content, self.failure.status or 502, _passed_on(reply.headers))

    async def _stream(self, reply: httpx2.Response) -> AsyncIterator[bytes]:
        rest = b""
        try:
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield b"".join(self._pass_line(line) + b"\n" for line in lines)
            yield rest
        except httpx2.HTTPError:
            pass  # Codex sees that the stream ended early, and asks again.
        finally:
            await reply.aclose()

    def _pass_line(self, line: bytes) -> bytes:
        """Note what a line of the stream says, and give a call an id of its own if it lacks one."""
        if self.is_plain:
            line = namespaced_line(line, self._names)
        try:
            event = json.loads(line.removeprefix(b"data:"))
            response, item = event.get("response") or {}, event.get("item") or {}
            self.model = response.get("model") or self.model
            if response.get("error") or event.get("error") or event["type"] == "error":
                self.failure = classify(None, response or event)
            if event["type"] != "response.output_item.done":
                return line
            self.refusal = self.refusal or text_of(item.get("content"), "refusal") or None
        except (ValueError, LookupError, TypeError, AttributeError):
            return line  # It is no event, or Codex will say what is wrong with it.
        if item.get("type") != "function_call":
            return line
        if not item.get("call_id") or item["call_id"] in self._call_ids:
            item["call_id"] = f"call_{uuid.uuid4().hex[:24]}"
        self._call_ids.add(item["call_id"])
        return b"data: " + json.dumps(event).encode()


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    left_out = (*_HEADERS_OF_ONE_HOP, *_HEADERS_OF_THE_BODY)
    return {name: value for name, value in headers.items() if name.lower() not in left_out}
