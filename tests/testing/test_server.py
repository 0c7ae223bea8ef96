import json

import anthropic
import openai
import pytest

from rpent_nb.testing import Reply, ScriptedServer, ToolCall

REPLY = Reply("Going up.", [ToolCall("move_to", {"xyz": [0, 0, 1]})])
ASK = [{"role": "user", "content": "Go."}]


@pytest.fixture
def server():
    with ScriptedServer([REPLY]) as server:
        yield server


def test_messages_stream(server):
    client = anthropic.Anthropic(api_key=server.api_key, base_url=server.url.removesuffix("/v1"))
    with client, client.messages.stream(model="m", max_tokens=9, messages=ASK) as stream:
        text, call = stream.get_final_message().content
    assert (text.text, call.name, call.input) == ("Going up.", "move_to", {"xyz": [0, 0, 1]})


def test_responses_stream(server):
    client = openai.OpenAI(api_key=server.api_key, base_url=server.url)
    with client, client.responses.stream(model="m", input="Go.") as stream:
        response = stream.get_final_response()
    assert response.output_text == "Going up."
    assert json.loads(response.output[1].arguments) == {"xyz": [0, 0, 1]}
    assert server.requests[0].messages == ASK


def test_chat_stream(server):
    client = openai.OpenAI(api_key=server.api_key, base_url=server.url)
    with client, client.chat.completions.stream(model="m", messages=ASK) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (message.content, message.tool_calls[0].function.name) == ("Going up.", "move_to")


def test_the_key_is_needed_and_the_script_ends(server):
    assert server.url.startswith("http://127.0.0.1:")
    with openai.OpenAI(api_key="wrong", base_url=server.url) as client:
        with pytest.raises(openai.AuthenticationError):
            client.responses.create(model="m", input="Go.")
        assert server.requests == []
        client.api_key = server.api_key
        client.responses.create(model="m", input="Go.")
        with pytest.raises(openai.BadRequestError, match="no more replies"):
            client.responses.create(model="m", input="Go.")
