"""`--help`, `--version` and the errors for unknown flags."""

import importlib.metadata
import re
import sys

import pytest

import rpent_nb as rp
from rpent_nb.cli import check_main, main
from rpent_nb.cli.help_page import MOST_USED
from rpent_nb.cli.parser import flags_of
from rpent_nb.config.options import Options
from tests.helpers import STUB, STUB_FLAGS


def flags_by_heading(capsys, *words):
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--help"])
    parts = re.split(r"^(\w[\w ,]*):\n", capsys.readouterr().out, flags=re.M)
    flags = (re.findall(r"^  (--[\w-]+)", text, re.M) for text in parts[2::2])
    return dict(zip(parts[1::2], flags, strict=True))


@pytest.mark.parametrize("words", [[], ["play"]])
def test_help_opens_with_a_dozen_flags_and_groups_the_rest(words, capsys):
    sections = flags_by_heading(capsys, *words)
    assert next(iter(sections.values())) == [flags_of(name)[0] for name in MOST_USED]
    assert len(MOST_USED) == 12
    assert "--sandbox" in sections["Code mode"]
    assert "--memory-repo" in sections["Memory and exploration"]
    listed = [flag for flags in sections.values() for flag in flags]
    assert {flags_of(name)[0] for name in Options.model_fields} <= set(listed)
    assert not {"--tui", "--am-backend", "--dashboard-language"} & set(listed)


def test_a_robots_flags_and_a_sweeps_have_their_own_headings(capsys):
    assert "--split" in flags_by_heading(capsys, "--env", "robocasa")["This robot"]
    sections = flags_by_heading(capsys, "sweep")
    assert list(sections)[:2] == ["Most used", "This command"]
    assert "--workers" in sections["This command"]


def test_version(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["rpent-check-llm", "--version"])
    for program in (main, check_main):
        with pytest.raises(SystemExit, match="0"):
            program()
        assert capsys.readouterr().out == f"rpent-nb {importlib.metadata.version('rpent-nb')}\n"


@pytest.mark.parametrize(
    ("flag", "hint"), [("--tsak", " Did you mean --task?"), ("--frobnicate", ""), ("-x", "")]
)
def test_an_unknown_flag_gets_a_suggestion_only_if_it_is_close(flag, hint, capsys):
    assert main([*STUB_FLAGS, flag, "1"]) == 2
    assert capsys.readouterr().err == f"rpent: No flag '{flag}'.{hint} See rpent run --help.\n"


def test_an_unknown_keyword_lists_nothing():
    with pytest.raises(rp.UsageError, match=r"^No option 'colour'. See rpent run --help.$"):
        rp.Session(**STUB, colour=1)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--suite", "OpenDrawr"], "Did you mean OpenDrawer? There are 365, such as"),
        ([], "No suite was given. There are 365, such as"),
    ],
)
def test_robocasas_suites_are_not_all_listed(words, expected, capsys):
    assert main(["--robot", "robocasa", *words]) == 2
    message = capsys.readouterr().err
    assert expected in message
    assert len(message) < 250
