import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import psutil
import pytest

import rpent_nb as rp
from rpent_nb.episode.tool_table import listed
from rpent_nb.planners.codex.relay import namespaced_line
from rpent_nb.planners.codex.settings import versioned
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call
from tests import helpers
from tests.helpers import FINISH, LOOK, refusing_url, sdk_processes, write


def run(session, script, model="gpt-5.5", **options):
    return helpers.run(session, script, "codex", model, **{"no_images": True, **options})


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-6-astra", None])
@pytest.mark.slow
def test_the_tools_are_advertised_directly(session, model):
    result, (request,) = run(session, [FINISH], model)
    ours = {schema.name for schema in [tool.schema for tool in listed(session.tools).values()]}
    assert {name for name in request.tools if "mcp_resource" not in name} == ours
    assert {request.advertised[name]["namespace"] for name in ours} == {"mcp__rpent"}
    assert not any(tool.get("defer_loading") for tool in request.advertised.values())
    assert result.planner.model == request.body["model"] == (model or request.body["model"])
    assert (result.termination_reason, result.planner.cost > 0) == ("finish", True)


@pytest.mark.slow
def test_a_local_server_gets_the_plain_protocol(session):
    script = [Reply(calls=LOOK.calls * 2), FINISH]
    result, requests = run(session, script, "local:7b", no_images=False, image_size=64)
    assert result.termination_reason == "finish"
    assert "namespace" not in json.dumps(requests[-1].body)
    kinds = [item.get("role") or item["type"] for item in requests[-1].messages]
    assert kinds == ["user", *["function_call"] * 2, *["function_call_output"] * 2, "user"]
    assert all(isinstance(item.get("output", ""), str) for item in requests[-1].messages)
    assert len(requests[-1].images) == 6


@pytest.mark.parametrize("name", ["finish", "mcp__rpent.finish", "mcp__rpent__finish"])
def test_the_relay_takes_any_spelling_of_a_tool(name):
    line = json.dumps({"item": {"type": "function_call", "name": name}})
    item = json.loads(namespaced_line(f"data: {line}\r".encode(), {"finish"})[5:])["item"]
    assert (item["name"], item["namespace"]) == ("finish", "mcp__rpent")


@pytest.mark.slow
def test_a_local_servers_own_error_is_kept(session):
    result, _ = run(
        session, [Reply("Images are not supported.", status=500)], "local", max_retries=0
    )
    assert "Images are not supported." in result.planner_error


@pytest.mark.slow
def test_a_server_that_rejects_the_namespace_is_named(session):
    result, _ = run(session, [Reply("Unknown tool type: namespace.", status=400)])
    assert "wraps its own models' tools in a namespace" in result.planner_error


@pytest.mark.slow
def test_the_variables(session, monkeypatch):
    with ScriptedServer([FINISH]) as server, refusing_url() as elsewhere:
        for name, value in {
            "CODEX_BASE_URL": server.url.removesuffix("/v1") + "/",
            "CODEX_API_KEY": server.api_key,
            "CODEX_MODEL": "gpt-6-astra",
            "CODEX_SERVICE_TIER": "Fast",
            "CODEX_TIMEOUT_S": "99",
            "CELL_TIMEOUT_S": "0.001",
            "OPENAI_BASE_URL": elsewhere,
            "OPENAI_API_KEY": "wrong",
            "HTTP_PROXY": elsewhere,
        }.items():
            monkeypatch.setenv(name, value)
        result = session.run(planner="codex", reasoning_effort="high", no_images=True)
    body = server.requests[0].body
    assert (body["model"], body["service_tier"]) == ("gpt-6-astra", "priority")
    assert body["reasoning"]["effort"] == "high"
    assert (result.options["planner_timeout_s"], result.termination_reason) == (99, "finish")
    assert result.planner.cost is None  # The price tables have no tiers.


@pytest.mark.parametrize(
    "variable", ["CODEX_AUTO_COMPACT_TOKEN_LIMIT", "CODEX_MODEL_CONTEXT_WINDOW"]
)
@pytest.mark.slow
def test_a_summary_costs_tokens_and_is_no_turn(session, monkeypatch, variable):
    monkeypatch.setenv(variable, "50000")
    script = [Reply(calls=LOOK.calls, input_tokens=60_000), Reply("A summary."), FINISH]
    result, requests = run(session, script)
    assert "A summary." in json.dumps(requests[-1].messages)
    assert "service_tier" not in requests[0].body
    assert (result.planner.turns, result.planner.tokens.input) == (2, 62_000)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CODEX_MODEL_CONTEXT_WINDOW": "big"}, "CODEX_MODEL_CONTEXT_WINDOW sets"),
        ({"CODEX_SERVICE_TIER": "quick"}, "'fast'"),
        ({"CODEX_MODEL_CONTEXT_WINDOW": "9", "CODEX_AUTO_COMPACT_TOKEN_LIMIT": "9"}, "be below"),
        ({"OPENAI_API_KEY": "not-for-codex"}, "Set CODEX_API_KEY"),
    ],
)
def test_bad_variables_stop_codex_and_no_other_planner(session, monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(rp.UsageError, match=message):
        session.run(planner="codex")
    assert helpers.run(session, [FINISH], no_images=True)[0].termination_reason == "finish"


@pytest.mark.slow
def test_the_users_key_login_and_model_are_used(session, home):
    with ScriptedServer([FINISH]) as server:
        write(home / ".codex/auth.json", json.dumps({"OPENAI_API_KEY": server.api_key}))
        write(home / ".codex/AGENTS.md", "CANARY")
        lines = ['\ufeffmodel = "gpt-5.5"', f'openai_base_url = "{server.url}"', ""]
        write(home / ".codex/config.toml", "\r\n".join([*lines, 'instructions = "CANARY"']))
        result = session.run(planner="codex", no_images=True)
    assert (result.termination_reason, result.planner.model) == ("finish", "gpt-5.5")
    assert "CANARY" not in json.dumps(server.requests[0].body)
    write(home / ".codex/config.toml", "model = ")
    with pytest.raises(rp.UsageError, match=r"config\.toml is not a valid"):
        session.run(planner="codex")


def jwt(seconds):
    claims = {"exp": int(time.time() + seconds), "https://api.openai.com/auth": {}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


@pytest.mark.slow
def test_a_refreshed_token_reaches_the_users_home(session, home, monkeypatch):
    fresh = {"id_token": jwt(9999), "access_token": jwt(9999), "refresh_token": "second"}

    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(fresh).encode())

        def log_message(self, *_):
            pass

    stale = {"id_token": jwt(-9), "access_token": jwt(-9), "refresh_token": "first"}
    login = {"tokens": {**stale, "account_id": "a"}, "last_refresh": "2020-01-01T00:00:00Z"}
    path = write(home / ".codex/auth.json", json.dumps(login))
    with (
        HTTPServer(("127.0.0.1", 0), Issuer) as issuer,
        ScriptedServer([FINISH], fresh["access_token"]) as server,
    ):
        threading.Thread(target=issuer.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{issuer.server_port}"
        monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", url)
        write(
            home / ".codex/config.toml",
            f'chatgpt_base_url = "{url}"\nmodel_provider = "mine"\n[model_providers.mine]\n'
            f'name = "mine"\nbase_url = "{server.url}"\nrequires_openai_auth = true',
        )
        result = session.run(planner="codex", no_images=True)
        issuer.shutdown()
    assert (result.termination_reason, result.planner_error) == ("finish", None)
    assert json.loads(path.read_text())["tokens"]["refresh_token"] == "second"


@pytest.mark.slow
def test_the_login_does_not_go_to_another_server(session, home):
    with ScriptedServer([FINISH]) as server:
        write(home / ".codex/auth.json", json.dumps({"OPENAI_API_KEY": server.api_key}))
        result = session.run(planner="codex", base_url=server.url, max_retries=0, no_images=True)
    assert not server.requests
    assert "set CODEX_API_KEY" in result.planner_error


@pytest.mark.slow
def test_the_runs_server_is_on_loopback_and_needs_its_token(session):
    def listening():
        sockets = psutil.Process().net_connections()
        return {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}

    def script(_):
        (address,) = listening() - before
        for path in ("mcp", "v1/responses"):
            for headers in ({}, {"Authorization": "Bearer guess"}):
                url = f"http://127.0.0.1:{address.port}/{path}"
                seen.add((address.ip, httpx2.post(url, headers=headers, json={}).status_code))
        (process,) = sdk_processes()
        tokens.add(process.environ()["RPENT_MCP_TOKEN"])
        return FINISH

    seen, tokens = set(), set()
    with ScriptedServer(script) as server:
        before = listening()
        for _ in range(2):
            session.run(**server.options("codex"), no_images=True)
    assert (seen, len(tokens)) == ({("127.0.0.1", 401)}, 2)


@pytest.mark.slow
def test_a_rate_limit_with_no_retry_after_is_waited_out(session, short_backoff):
    result, requests = run(session, [LOOK, Reply(status=429), FINISH])
    assert (result.termination_reason, result.planner.turns) == ("finish", 2)
    assert requests[1].messages == requests[2].messages


@pytest.mark.slow
def test_a_stream_cut_after_a_whole_call_still_makes_it(session):
    result, requests = run(session, [Reply(calls=LOOK.calls * 3, broken=True), FINISH])
    assert (result.termination_reason, result.planner.turns) == ("finish", 2)
    assert len(session.trace) - 1 == len(requests[1].tool_results) > 0


@pytest.mark.slow
def test_arguments_that_are_not_json_hold_up_no_later_call(session):
    calls = [
        ToolCall("move_to", '{"xyz": [0,'),
        ToolCall("move_to", "[1]"),
        ToolCall("release", ""),
    ]
    _, requests = run(session, [Reply(calls=calls), FINISH])
    assert len(requests[1].tool_results) == 3
    assert [made.tool for made in session.trace] == ["release", "finish"]


@pytest.mark.slow
def test_a_long_result_arrives_whole(session, tmp_path):
    write(tmp_path / "memory/notes.md", "word " * 19_999 + "end")
    script = [call("read_text_file", path="memory/notes.md"), FINISH]
    _, requests = run(session, script, memory_dir="memory")
    assert session.trace[0].result.text in requests[1].tool_results[0]


def test_v1_is_added_where_it_is_missing():
    assert versioned("http://h:1") == versioned("http://h:1/v1") == "http://h:1/v1"
    assert versioned("http://v2/openai") == "http://v2/openai/v1"
    assert versioned("http://h/api/v4/paas") == "http://h/api/v4/paas"
