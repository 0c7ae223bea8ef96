"""Placeholders in a user's prompt, as they arrive from web pages and with slips."""

import warnings
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.runner import placeholders


def test_other_spaces_and_letter_case_read_like_a_clean_placeholder(session):
    usual = session.prompts().system
    for typed in (
        "\u00a0default\u00a0",
        "\u202fDEFAULT\t",
        "\u200bde\u00adfault\u3000",
        "\ndefault",
    ):
        Path("p.md").write_text("{{" + typed + "}}\n\nLook\u00a0twice.\n", encoding="utf-8")
        assert session.prompts(system_prompt_file="p.md").system == f"{usual}\n\nLook\u00a0twice."


def test_an_unknown_name_between_such_spaces_is_refused():
    with pytest.raises(rp.UsageError, match="Did you mean default"):
        placeholders.check("{{\u00a0defualt\u00a0}}", "Here")


@pytest.mark.parametrize(
    "typed",
    [
        "{default}",
        "${Instructions}",
        "{{ default }",
        "{ default }}",
        "{{ default",
        "default }}",
        "{ { state } }",
        r"\{\{ state \}\}",
        "{% guide %}",
        "{{- default -}}",
        "{{ state | upper }}",
        "{{ task name }}",
        "\uff5b\uff5b default \uff5d\uff5d",
    ],
)
def test_a_mistyped_placeholder_draws_a_warning(session, typed):
    with pytest.warns(UserWarning, match="In the user prompt: .* is no placeholder"):
        assert session.prompts(user_prompt=f"Go. {typed} Now.").user == f"Go. {typed} Now."


def test_json_and_code_draw_none():
    text = '{{ state }} {"a": {"b": state}} {{"x": 1}} f"{stage} {x}" {{ 7*7 }} {"state": {}}'
    with warnings.catch_warnings(record=True) as caught:
        placeholders.check(text, "Here")
    assert caught == []
