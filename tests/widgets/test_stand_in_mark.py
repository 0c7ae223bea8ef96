"""The panel's heading says that a result is on stand-in assets."""

import pytest
from playwright.sync_api import expect

from rpent_nb.record.result import STAND_INS
from rpent_nb.testing import StubRobot
from tests.env.plugins import registered, stub_session


@pytest.mark.slow
def test_the_heading_shows_the_whole_mark_on_a_narrow_page(page_on, tmp_path):
    class OnStandIns(StubRobot):
        def uses_stand_ins(self, task):
            return True

    with registered(on_stand_ins=OnStandIns), stub_session("on_stand_ins") as session:
        page = page_on(session, viewport={"width": 390, "height": 700})
        badge = page.locator(".rp-verdict")
        expect(badge).to_have_text(f"not solved, {STAND_INS}")
        page.screenshot(path=tmp_path / "panel.png")
        assert badge.evaluate("e => e.scrollWidth <= e.clientWidth")
        assert badge.evaluate("e => e.getBoundingClientRect().right <= innerWidth")
