"""Images stay until a real limit, or `max_images`, is near."""

import itertools
import json

import numpy as np
import pytest

from rpent_nb._util.images import jpeg
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.history import Content, Turn
from rpent_nb.record.transcript import EncodedImage
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.testing import Reply
from tests.helpers import FINISH, LOOK, run, run_log, run_strictly, strict_server
from tests.sdk_marks import sdks_slow

THINKS = Reply(calls=LOOK.calls, thinking="Thought.")


def counts(requests):
    return [len(request.images) for request in requests]


def signatures(request):
    return json.dumps(request.messages).count('"signature"')


@pytest.mark.parametrize("backend", ["openai-chat", "chat"])
def test_max_images_prunes_in_blocks_and_says_so(session, backend):
    _, requests = run(session, [LOOK] * 9 + [FINISH], backend, image_size=32, max_images=8)
    assert counts(requests) == [2, 4, 6, 8, 4, 6, 8, 4, 6, 8]
    pairs = itertools.pairwise(request.messages for request in requests)
    assert sum(after[: len(before)] != before for before, after in pairs) == 2
    assert run_log(session).count("pruned the 6 oldest images, and kept 4") == 2
    assert "Only the latest images stay" in requests[0].system
    assert "latest images" not in session.prompts().system


@pytest.mark.parametrize(("most", "sent"), [(1, 1), (3, 2), (24, 24)])
def test_images_that_the_model_has_not_seen_go_last(session, most, sent):
    script = [Reply(calls=LOOK.calls * 12), FINISH]
    _, requests = run(session, script, image_size=32, max_images=most)
    assert len(requests[-1].images) == sent
    assert "agentview:" in requests[-1].user_texts


def test_pruning_costs_claude_only_the_reasoning_before_it_and_a_fork_no_more(session):
    with strict_server([THINKS] * 6 + [FINISH] * 3, "anthropic") as server:
        running = session.start(**server.options(), image_size=32, max_images=8)
        running.wait(60)
        running.fork(at=6).wait(60)
        running.fork(at=3).wait(60)
    assert [signatures(request) for request in server.requests] == [0, 1, 2, 3, 0, 1, 2, 2, 3]
    assert server.requests[7].body == server.requests[6].body
    assert "left out the reasoning of 4 earlier replies" in run_log(session)


@pytest.mark.parametrize("backend", sdks_slow(["anthropic", "claude_code"]))
@pytest.mark.parametrize("change", [{"image_size": 48}, {"disabled_tools": "grasp"}])
def test_a_fork_that_changes_the_past_leaves_bound_reasoning_out(session, backend, change):
    with strict_server([THINKS, FINISH, THINKS, FINISH], "anthropic") as server:
        running = session.start(**server.options(backend), image_size=32)
        running.wait(60)
        assert running.fork(at=1, **change).wait(60).termination_reason == "finish"
    assert [signatures(request) for request in server.requests] == [0, 1, 0, 1]


def test_a_model_with_a_small_context_gets_at_most_100_images(session):
    script = [Reply(calls=LOOK.calls * 13)] * 4 + [FINISH]
    _, requests = run_strictly(
        session, script, "anthropic", None, "claude-haiku-4-5", image_size=32
    )
    assert counts(requests) == [2, 28, 54, 80, 50]


def test_claude_gets_at_most_20_images_of_over_2000_pixels(session, monkeypatch):
    large = EncodedImage("agentview", jpeg(np.zeros((2048, 2048, 3), np.uint8)))
    monkeypatch.setattr(PlannerToolkit, "encode_images", lambda _, images: [large] * len(images))
    script = [Reply(calls=LOOK.calls * 5)] * 2 + [FINISH]
    assert counts(run_strictly(session, script, "anthropic", image_size=2048)[1]) == [2, 12, 10]


def test_a_full_context_window_is_a_limit_too(session):
    script = [LOOK, LOOK, Reply(calls=LOOK.calls, input_tokens=190_000), FINISH]
    _, requests = run(session, script, "anthropic", "claude-haiku-4-5", image_size=32)
    assert counts(requests) == [2, 4, 6, 4]


@pytest.mark.parametrize(
    "complaint",
    [Reply("At most 5 image(s) may be provided in one prompt.", status=400), Reply(status=413)],
)
def test_a_servers_own_limit_is_learnt_once(session, complaint):
    def script(request):
        if len(request.images) > 5:
            return complaint
        return LOOK if len(request.tool_results) < 6 else FINISH

    result, requests = run(session, script, "chat", image_size=32, max_retries=0)
    assert (result.termination_reason, counts(requests)) == ("finish", [2, 4, 6, 2, 4, 2, 4, 2])


def test_a_request_stays_under_its_limit_in_bytes():
    conversation = Conversation(
        "", [], [], RequestLimits(bytes=32_000), binds_reasoning=False, log=str
    )
    sizes = []
    for _ in range(30):
        conversation.turns.append(Turn(then=[Content("", [EncodedImage("a", bytes(1000))] * 2)]))
        conversation.prepare_request()
        sizes.append(conversation.image_count)
    assert (max(sizes), min(sizes[10:])) == (20, 10)  # 20 images are 26,667 bytes in base 64.
