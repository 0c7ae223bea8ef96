import pytest

import rpent_nb as rp
from rpent_nb._util.redaction import redact
from rpent_nb.config.options import Options


def test_a_flag_beats_a_variable_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("CELL_TIMEOUT_S", "7")
    assert Options.build().planner_timeout_s == 7
    assert Options.build(cerebrum_timeout_s=3).planner_timeout_s == 3
    monkeypatch.setenv("CELL_TIMEOUT_S", " ")
    assert Options.build().planner_timeout_s == 1200


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("CELL_TIMEOUT_S", "soon")
    with pytest.raises(rp.UsageError, match=r"CELL_TIMEOUT_S.*'soon'"):
        Options.build()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_turn": 3}, "No option 'max_turn'. Did you mean max_turns?"),
        ({"max_turns": 0}, "max_turns=0: input should be greater than or equal to 1"),
        ({"seed": -1}, "seed=-1"),
        ({"temperature": float("nan")}, "temperature=nan"),
        ({"perception": "sam"}, "perception='sam': input should be 'rgbd', 'sam2',"),
        ({"image_max_side": 5}, "at least 32"),
        ({"codex_home": "nowhere"}, "no such folder"),
    ],
)
def test_bad_options_are_named(keywords, message):
    with pytest.raises(rp.UsageError) as error:
        Options.build(**keywords)
    assert message in str(error.value)


def test_letter_case_does_not_matter():
    options = Options.build(suite=" LIBERO_Goal", perception="SIM", reasoning_effort="High")
    assert (options.suite, options.perception) == ("libero_goal", "sim")
    assert options.reasoning_effort == "high"


def test_no_secret_is_recorded_or_shown():
    options = Options.build(
        api_key="sk-secret", base_url="http://me:pw-secret@host/v1?key=q-secret"
    )
    assert "secret" not in str(options.recordable())
    assert options.recordable()["base_url"] == "http://host/v1"
    with pytest.raises(rp.UsageError) as error:
        Options.build(api_key=["sk-secret"])
    assert "sk-secret" not in str(error.value)


def test_redaction(monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "from-the-environment")
    text = "given-key from-the-environment EMPTY https://me:pw@host/v1?key=abc"
    assert redact(text, ["given-key", "EMPTY"]) == "[hidden] [hidden] EMPTY https://host/v1"
