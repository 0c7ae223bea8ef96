"""A cell's clipped text says how many characters are really left out."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rpent_nb.record.cell_result import CellResult
from rpent_nb.sandbox import wire
from rpent_nb.sandbox.excerpt import Excerpt
from tests.helpers import python

NOTE = re.compile(r"\n\[([\d,]+) characters left out\]\n")
FOOTER = "[0 robo calls, 0 steps, success: false]"


def assert_is_excerpt(clipped, whole):
    """Each piece is where the counts before it say, and together they make up the whole."""
    place = 0
    for index, part in enumerate(NOTE.split(clipped)):
        if index % 2:
            place += int(part.replace(",", ""))
        else:
            assert whole[place : place + len(part)] == part
            place += len(part)
    assert place == len(whole)


def text(size):
    """A text that never repeats itself, so that a piece fits in one place only."""
    return " ".join(map(str, range(size // 2 + 1)))[:size]


def sizes(*limits):
    near = [st.integers(limit - 60, limit + 60) for limit in limits]
    return st.one_of(st.just(0), st.integers(0, 2 * max(limits)), st.just(60_000), *near)


@given(
    sizes(10_000, 20_000), sizes(10_000, 20_000), sizes(4000), sizes(1000), st.lists(sizes(5000))
)
def test_the_counts_are_true_however_often_a_text_is_clipped(output, value, trace, error, said):
    output, value, trace, error, *said = map(text, [output, value, trace, error, *said[:6]])
    data = {
        "output": wire.clip(f"{output}\n", wire.MAX_TEXT),
        "value": wire.clip(value, wire.MAX_TEXT),
        "traceback": wire.clip(trace, 4000),
        "error": wire.clip(error, 1000),
    }
    shown = CellResult({**data, "calls": 0, "steps": 0, "success": False, "person_says": said}).text
    parts = [output, value, trace + error, FOOTER, *(f"A person says: {one}" for one in said)]
    assert len(shown) <= wire.MAX_TEXT
    assert_is_excerpt(shown, "\n".join(filter(None, parts)))


def test_a_note_that_the_code_printed_is_ordinary_text():
    printed = f"{text(900)}{wire.gap_note(10**9)}{text(500)}"
    assert Excerpt.of(printed).clip(300).pieces[1] == len(printed) - 250


@pytest.mark.parametrize("size", [19_990, 100_000])
def test_a_cell_counts_its_output_value_and_error(session, size):
    result = python(session, f"print('a' * {size})\n'b' * {size}")
    assert_is_excerpt(result.text, f"{'a' * size}\n'{'b' * size}'\n{FOOTER}")
    result = python(session, f"print('a' * {size})\nraise OSError('c' * {size})")
    ending = f"{result.data['traceback']}OSError: {'c' * size}\n{FOOTER}"
    assert_is_excerpt(result.text, f"{'a' * size}\n{ending}")


def test_hiding_a_key_keeps_the_count(session):
    result = python(
        session, "'sk-canary-0123456789' + 'b' * 50_000", api_key="sk-canary-0123456789"
    )
    assert_is_excerpt(result.text, f"'[hidden]{'b' * 50_000}'\n{FOOTER}")
