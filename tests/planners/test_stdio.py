import asyncio
import json
import os
import subprocess

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import KNOWN_CALLS, KNOWN_FLAGS, RPENT, STUB_FLAGS, wait_until

MCP = ["mcp", "--output-dir", "run", "--image-size", "64"]


@pytest.mark.slow
def test_an_mcp_client_solves_the_task(capsys):
    async def drive(errors):
        server = StdioServerParameters(
            command=RPENT, args=[*MCP, *KNOWN_FLAGS], env=dict(os.environ)
        )
        async with stdio_client(server, errors) as streams, ClientSession(*streams) as client:
            hello, listing = await client.initialize(), await client.list_tools()
            prompt = await client.get_prompt("task")
            bad = await client.call_tool("move_to", {"xyz": "up"})
            results = [await client.call_tool(one.name, one.arguments) for one in KNOWN_CALLS]
            await client.call_tool("finish", {"status": "success"})
            return hello, listing, prompt, bad, results, await client.call_tool("release")

    with open("errors", "w") as errors:
        hello, listing, prompt, bad, results, late = asyncio.run(drive(errors))
    saved = rp.load("run")
    assert saved.result.instruction in hello.instructions[:500]
    main(["tools", "--json"])
    schemas = {tool["name"]: tool["parameters"] for tool in json.loads(capsys.readouterr().out)}
    assert {tool.name: tool.input_schema for tool in listing.tools} == schemas
    pictured = ["text", "text", "image", "text", "image"]
    assert [message.content.type for message in prompt.messages] == pictured
    assert [part.type for part in results[-1].content] == pictured
    assert (bad.is_error, late.is_error, results[-1].is_error) == (True, True, False)
    assert "The run has ended" in late.content[0].text
    assert saved.result.verdict == "solved, finish(success)"
    assert (saved.result.planner.name, len(saved.trace)) == ("mcp", 9)
    assert sum(len(message.images) for message in saved.transcript) == 16


def test_a_client_that_hangs_up_or_terminates_leaves_a_run():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        subprocess.Popen([RPENT, *MCP, *STUB_FLAGS, "--output-dir", "left"], **pipes) as left,
        subprocess.Popen([RPENT, *MCP, *STUB_FLAGS], **pipes) as ended,
    ):
        left.stdin.close()
        wait_until(lambda: os.path.exists("run/run.log") and rp.load("run").result.planner)
        ended.terminate()
        assert (left.wait(120), ended.wait(60)) == (0, 130)
        assert left.stdout.read() == ended.stdout.read() == b""
        assert ended.stderr.read() == b"rpent: stopped\n"
    assert rp.load("left").result.termination_reason == "no_tool_call"
    assert rp.load("run").result.termination_reason == "stopped"
