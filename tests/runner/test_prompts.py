from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import FINISH, STUB_FLAGS, run


def test_prompts_can_be_read_without_a_run(session, capsys):
    prompts = session.prompts(max_turns=7)
    assert "You have 7 replies" in prompts.system
    assert (len(session.trace), session.result.planner) == (0, None)
    assert main(["prompts", *STUB_FLAGS, "--max-turns", "7"]) == 0
    printed = capsys.readouterr().out
    assert prompts.system in printed
    assert session.instruction in printed


def test_overrides_reach_the_model_and_change_the_hashes(session):
    usual, before = session.prompts(no_images=True), run(session, [FINISH], no_images=True)[0]
    Path("system.md").write_bytes("\ufeff{{ Default }}\r\n\r\nBe brief.\r\n".encode())
    user = '{{instruction}} {"a": {"b": 1}} {% raw %} {{ 7*7 }} \\1'
    result, (request,) = run(
        session, [FINISH], no_images=True, system_prompt_file="system.md", user_prompt=user
    )
    assert request.system == f"{usual.system}\n\nBe brief."
    assert request.user_texts == [user.replace("{{instruction}}", session.instruction)]
    assert result.hashes["prompts"] != before.hashes["prompts"]
    assert result.hashes.keys() - before.hashes.keys() == {"user_prompt"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system_prompt": "{{ defualt }}"}, "Did you mean default. Choose from: default,"),
        ({"system_prompt": "a", "system_prompt_file": "empty"}, "not both"),
        ({"user_prompt_file": "empty"}, "empty is empty"),
        ({"user_prompt_file": "missing"}, "No file"),
    ],
)
def test_a_bad_override_is_refused_before_the_run(session, options, message):
    Path("empty").write_text("\n")
    with pytest.raises(rp.UsageError, match=message):
        run(session, [], **options)
    assert session.result.planner is None
