"""The relay of `benchmarks/`, through which a model plays an episode from files."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import PIL.Image

import rpent_nb as rp
from benchmarks import relay
from tests.helpers import KNOWN_CALLS, STUB_FLAGS, write


def play_the_model(mailbox):
    """Write a bad reply, then two good ones. Returns all that the relay said."""
    moves = [{"name": one.name, "arguments": one.arguments} for one in KNOWN_CALLS]
    finish = {"name": "finish", "arguments": {"status": "success"}}
    replies = [{"tools": []}, {"reasoning": "I see it.", "calls": moves}, {"calls": [finish]}]
    heard = []
    for turn, reply in zip(("001", "001", "002"), replies, strict=True):
        heard.append(relay.next_request(mailbox))
        write(mailbox / turn / relay.REPLY, json.dumps(reply))
    return [*heard, relay.next_request(mailbox)]


def test_an_episode_is_played_through_files(monkeypatch):
    monkeypatch.setattr(relay, "_PATIENCE_S", 120)
    mailbox = Path("mailbox").absolute()
    with ThreadPoolExecutor() as pool:
        model = pool.submit(play_the_model, mailbox)
        assert relay.play(mailbox, [*STUB_FLAGS, "--toolset", "primitives", "--out", "run"]) == 0
    opening, problem, results, last = model.result()

    assert '"name": "move_to"' in opening
    assert '"name": "grasp"' not in opening
    images = re.findall(r"\[image: (.*)\]", opening)
    assert [PIL.Image.open(path).format for path in images] == ["PNG", "PNG"]
    assert re.search("is not valid: .*tools", problem)
    assert '"success": true' in results
    assert "===== system" not in results
    assert last == "The episode has ended."
    assert "I see it." in [message.reasoning for message in rp.load("run").transcript]
    assert "| stub_basket task 0 seed 0 | tools | yes | 2 | 8 |" in relay.table(["run"])
    assert relay.table(["run"]).endswith("| primitives |")
