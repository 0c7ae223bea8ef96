"""Run by `make test-docs`, outside CI, since whole sweeps are among the steps."""

import pytest

from tests.helpers import ROOT
from tests.manual.blocks import pages, steps
from tests.manual.follow import follow


@pytest.mark.parametrize(
    "page",
    [page for page in pages() if any(steps(page.read_text()))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_it_runs_as_written(page, tmp_path_factory, monkeypatch):
    if problems := follow(page, tmp_path_factory.mktemp("steps"), monkeypatch):
        pytest.fail("\n\n".join(problems), pytrace=False)
