"""A guide loses its passages on the tools that a run lacks."""

import pytest

from rpent_nb.episode.guides import fit_guide

GUIDE = """\
# Cart

Use `honk` at corners,
and keep left.

- `drive(speed=1)` is slow.
- Brake early. <!-- needs drive reverse -->
- `success` comes late.

## Horn

| Sound | How |
|---|---|
| Short | `honk` |

```python
# Twice.

robo.honk()
```

## Parking <!-- needs reverse -->

Mind the wall.

### Slopes

Turn the wheels.
"""


def test_with_every_tool_only_the_comments_go():
    expected = GUIDE.replace(" <!-- needs drive reverse -->", "")
    assert fit_guide(GUIDE, set()) == expected.replace(" <!-- needs reverse -->", "")


@pytest.mark.parametrize(
    ("missing", "gone", "kept"),
    [
        ({"honk"}, ["honk", "keep left", "Twice", "```"], ["# Cart", "| Sound", "Brake", "wheels"]),
        ({"drive"}, ["slow"], ["Brake early.\n- `success`"]),
        ({"drive", "reverse"}, ["Brake", "Parking", "wall", "Slopes"], ["late.\n\n## Horn"]),
    ],
)
def test_a_passage_goes_with_its_tool(missing, gone, kept):
    text = fit_guide(GUIDE, missing)
    assert [words for words in gone if words in text] == []
    assert [words for words in kept if words not in text] == []


def test_a_heading_goes_with_its_last_passage():
    text = "Hello.\n\n## Horn\n\n- `honk`\n- `success` comes late.\n\n## End\n\nBye.\n"
    assert fit_guide(text, {"honk"}, hide_success=True) == "Hello.\n\n## End\n\nBye.\n"
