import nbformat
import pytest

import rpent_nb as rp
from rpent_nb.cli.lab import TUTORIALS, copy_tutorials
from tests.helpers import write


def test_a_persons_own_tutorial_is_never_replaced(tmp_path):
    own = write(tmp_path / "my work" / "01_quickstart.ipynb", "mine")
    copies = copy_tutorials(own.parent)
    assert (copies[0], own.read_text()) == (own, "mine")
    assert [copy.read_bytes() == (TUTORIALS / copy.name).read_bytes() for copy in copies[1:]] == [
        True
    ] * 14
    with pytest.raises(rp.UsageError, match="Can't write to"):
        copy_tutorials(own)


@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_says_what_its_model_is_and_shows_pictures_without_a_kernel(path):
    cells = nbformat.read(path, 4).cells
    is_replayed = path.stem[:2] in ("01", "04", "05", "07")
    label = "**model-driven and replayed**" if is_replayed else "**scripted stand-in**"
    assert any(label in cell.source for cell in cells)
    assert any('"replay": "example:' in cell.source for cell in cells) == is_replayed
    assert sum("REAL_MODEL = None" in cell.source for cell in cells) == 1
    text = path.read_text()
    assert "data:image/jpeg" in text
    assert "widget-view" not in text, "Without its kernel, JupyterLab would show an error there."
