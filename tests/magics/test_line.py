"""How a magic's line is split: comments, pasted punctuation, and lists in variables."""

from types import SimpleNamespace

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.magics import RPentMagics
from rpent_nb.magics.line import split

VARIABLES = {"note": "a # b", "table": {"#": 4}, "seeds": np.arange(3), "one": np.int64(7)}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --task 2  # it's \"why", ["run", "--task", "2"]),
        ("step #costs $nothing {1/0}", ["step"]),
        ("# only a note", []),
        ("show 'a # b' \"#c\" d#e \\#f # Bob's 'note'", ["show", "a # b", "#c", "d#e", "#f"]),
        ("start --say $note --task {table ['#']} # x", ["start", "--say", "a # b", "--task", "4"]),
        ("say Don't take #2 # or # 3", ["say", "--", "Don't take #2 # or # 3"]),
        ("say #1 is the bowl", ["say", "--", "#1 is the bowl"]),
        ('say "Take # 2"  # it\'s "nearer"', ["say", "--", "Take # 2"]),
        ("say $note  # why", ["say", "--", "a # b"]),
        ("say \u201cGo left\u201d", ["say", "--", "Go left"]),
        ("say --help  # how?", ["say", "--help"]),
        ("reject  # too high", ["reject"]),
        ("reject --session s  # too high", ["reject", "--session", "s"]),
        ("reject --session s", ["reject", "--session", "s"]),
        ("run\u00a0--task\u202f2\u200b\u00a0# x", ["run", "--task", "2"]),
        ("start --say \u201cIt's # $one\u201d", ["start", "--say", "It's # 7"]),
        ("start --say=\u2018Don\u2019t pay $one\u2019", ["start", "--say=Don\u2019t pay $one"]),
        ("show 'a\u00a0\u201cb\u201d' Bob\u2019s", ["show", "a\u00a0\u201cb\u201d", "Bob\u2019s"]),
        ("--seeds $seeds {range(4, 6)} $one", ["--seeds", "0", "1", "2", "4", "5", "7"]),
    ],
)
def test_a_line_is_split(line, words):
    assert split(line, VARIABLES) == words


def test_a_huge_range_is_refused():
    with pytest.raises(rp.UsageError, match="more than 100,000 items"):
        split("sweep --seeds {range(10**12)}", {})


def test_both_magics_take_a_comment(session, capsys):
    magics = RPentMagics()
    magics.shell = SimpleNamespace(user_ns={"s": session})
    magics.robo("--session s  # Bob's note", "print(6 * 7)")
    assert "42" in capsys.readouterr().out
    magics.rpent('rewind 0  # it\'s "back" for $5')
    assert len(session.trace) == 0
    magics.rpent("tasks \N{EN DASH}robot\u00a0stub \u201cStub Basket\u201d # which?")
    assert session.instruction in capsys.readouterr().out


def test_an_escaped_space_begins_no_comment_and_a_joiner_in_a_word_stays():
    persian = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert split(f"run a\\ #b {persian}\u200b # c", {}) == ["run", "a #b", persian]
