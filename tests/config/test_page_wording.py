import pytest

import rpent_nb as rp
from rpent_nb.config.options import CATALOG
from rpent_nb.errors import PlannerError, for_page, format_error
from rpent_nb.runner.planner import resolve_planner
from tests.helpers import STUB


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs the Model field, as one of"),
        ({}, 'With no key, try Planner "flash".'),
        ({"model": "anthropic:x"}, "or give api_key=… or api_key_env=…. If"),
        ({"planner": "flash", "policy_mode": "code"}, 'Give Mode "tools".'),
        ({"planner": "flash", "no_images": True}, "Leave out no_images=True."),
        ({"planner": "flash"}, 'with rpent flash record, or give Planner "oracle".'),
        ({"planner": "oracle", "toolset": "skills"}, 'which toolset="skills" leaves out'),
        ({"perception": "sam3"}, 'Perception "sam3" needs sam3_endpoint="HOST:PORT".'),
    ],
)
def test_a_page_gets_fields_and_keywords_and_the_command_line_keeps_its_flags(options, words):
    with pytest.raises(rp.UsageError, match="--") as raised:
        resolve_planner(STUB | options)
    assert words in for_page(format_error(raised.value))
    assert "--" not in for_page(format_error(raised.value))


def test_every_flag_is_reworded():
    flags = (f"The planner's --{name.replace('_', '-')} is the robot's." for name in CATALOG)
    reworded = list(map(for_page, flags))
    assert [text for text in reworded if "--" in text or " is the robot's." not in text] == []


@pytest.mark.parametrize(
    "text",
    [
        str(PlannerError.from_status("http://a", 400, "Start the server with --max-tokens 9.")),
        "http://a reported an error: use --model.",
        "The Codex process ended unexpectedly (exit 2). Its last output: unknown flag --model",
        format_error(ValueError("my script needs --seed 3")),
        "a.json is in RPent's format. Convert it: rpent flash import a.json --memory-dir notes",
        "For vLLM and SGLang set --tool-call-parser, and for llama.cpp --jinja.",
        "The model 'x --model y' needs a prefix.",
        "Run `vllm serve --model x`.",
        "Can't read runs/a--seed/--model.",
    ],
)
def test_other_peoples_words_and_real_commands_stay(text):
    assert for_page(text) == text
