import re
import signal
import socket
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import websockets
from playwright.sync_api import expect
from websockets.sync.client import connect

import rpent_nb as rp
from rpent_nb.widgets.dashboard.server import dashboard_of
from tests import browser
from tests.browser import picture, press
from tests.helpers import RPENT, all_bytes, scripted, wait_until

ADDRESS = re.compile(r"http://127\.0\.0\.1:(\d+)/\?token=(\S+)")
STUB = {"robot": "stub", "suite": "stub_basket", "task": 0}
PLANNER = """
import rpent_nb as rp
from rpent_nb.testing import known_episode

class Known(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        for reply in known_episode():
            toolkit.dispatch(reply.calls[0].name, **reply.calls[0].arguments)
"""


def status(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.slow
def test_the_dashboard_is_the_panel_configured_from_the_command_line():
    Path("known.py").write_text(PLANNER)
    flags = [f"--{name}={value}" for name, value in STUB.items()]
    flags += ["--seed", "1", "--planner", "known.py:Known", "--output-dir", "run"]
    with (
        browser.started(RPENT, "--dashboard", *flags, log="log") as process,
        browser.open_page(color_scheme="dark") as page,
    ):
        wait_until(lambda: process.poll() is not None or "Press Run" in Path("log").read_text())
        url = ADDRESS.search(Path("log").read_text())
        listening = [one.laddr for one in process.net_connections() if one.status == "LISTEN"]
        assert listening == [("127.0.0.1", int(url[1]))]
        page.goto(url[0])
        cameras = page.locator(".rp-cameras")
        expect(page.get_by_label("Planner", exact=True)).to_have_value("known.py:Known")
        expect(cameras).to_have_attribute("data-state", "0 0")

        page.get_by_label("Camera", exact=True).nth(1).select_option("free")
        free = page.get_by_role("img", name="The free camera")
        expect(free).to_be_visible()
        before = picture(page, 1)
        free.drag_to(free, source_position={"x": 50, "y": 99}, target_position={"x": 150, "y": 99})
        wait_until(lambda: picture(page, 1) != before)

        canvas = page.locator(".rp-tile canvas").first
        box = canvas.bounding_box()
        canvas.click(position={"x": box["width"] * 0.5, "y": box["height"] * 0.9})
        press(page, "Put down")
        expect(page.locator('[data-n="1"]')).to_contain_text(re.compile(r"put_down\(point=\[46"))
        expect(page.get_by_role("button", name="Put down")).to_be_hidden()

        press(page, "Task")
        seed = page.get_by_label("Seed")
        seed.clear()
        seed.press_sequentially("0")
        press(page, "New episode")
        expect(page.locator(".rp-head")).to_contain_text("seed 0")
        press(page, "Start paused")
        press(page, "Step")
        expect(page.locator(".rp-title")).to_contain_text("2.")
        page.reload()
        expect(page.locator(".rp-title")).to_contain_text("2.")
        press(page, "Resume")
        expect(page.locator(".rp-verdict")).to_have_text("solved, finish(success)")
        steps = rp.load("run-2").result.steps
        expect(page.get_by_label("Timeline")).to_have_value(str(steps))
        page.get_by_label("Speed").select_option("4")
        page.get_by_label("Timeline").fill("1")
        expect(cameras).to_have_attribute("data-state", "1 1")
        press(page, "Play")
        expect(cameras).to_have_attribute("data-state", f"{steps} {steps}")
        assert not page.problems

        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
        expect(page.get_by_role("alert")).to_contain_text("The dashboard has stopped")
        expect(page.locator("button:enabled")).to_have_count(0)
    assert "Solved" in Path("log").read_text()
    assert url[2].encode() not in all_bytes("run") + all_bytes("run-2")


def test_it_needs_its_token_and_ends_with_its_session(capsys):
    with rp.Session(**STUB, dashboard=True) as session:
        url, port, token = ADDRESS.search(capsys.readouterr().err).group(0, 1, 2)
        root = url.partition("?")[0]
        for query in ("", "?token=", "?token=%C3%A9", f"?token={token[:-1]}", "?ticket="):
            assert status(root + query) == 403
            with pytest.raises(websockets.InvalidStatus, match="403"):
                connect(f"ws://127.0.0.1:{port}/socket{query}", proxy=None).__enter__()
        assert status(url) == 200
        ticket = dashboard_of(session, 0).ticket()
        assert (status(ticket), status(ticket)) == (200, 403)
    wait_until(lambda: not any(t.name == "rpent-dashboard" for t in threading.enumerate()))


def test_a_port_that_is_taken_is_named(session):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        with pytest.raises(rp.UsageError, match=f"port {port}: Address already in use"):
            session.start(planner=scripted(), dashboard=True, dashboard_port=port)
        with pytest.raises(rp.UsageError, match="--dashboard-port"):
            rp.Session(**STUB, dashboard=True, dashboard_port=port, output_dir="run")
    assert session.latest_run is None
    assert not Path("run").exists()
