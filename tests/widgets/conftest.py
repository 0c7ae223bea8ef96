import contextlib

import ipywidgets
import pytest

import rpent_nb as rp
from rpent_nb.widgets import Panel
from rpent_nb.widgets.dashboard.page_server import PageServer
from rpent_nb.widgets.panel import panel_of
from tests import browser
from tests.helpers import wait_until


class Wire:
    """A part's messages in both directions, as its view in a browser has them."""

    def __init__(self, part):
        self.part, self.heard = part, []
        part.listeners.append(self._hear)
        self.send("hello")

    def send(self, kind, **rest):
        self.part._handle_custom_msg({"type": kind, **rest}, [])

    def all(self, kind):
        return [message for message in self.heard if message["type"] == kind]

    def wait(self, kind, condition=lambda message: True):
        """The latest message of a kind, once it meets a condition."""
        found = []

        def arrived():
            assert not self.part.error
            found[:] = self.all(kind)[-1:]
            return found and condition(found[0])

        wait_until(arrived)
        return found[0]

    def _hear(self, message, buffers):
        self.heard.append({**message, "buffers": buffers})


class Hands:
    """Works the stock widgets that are in sight, by their names."""

    def __init__(self, root):
        self.root = root

    def visible(self, widget=None):
        widget = widget or self.root
        if "rp-hidden" not in widget._dom_classes:
            yield widget
            for child in getattr(widget, "children", ()):
                yield from self.visible(child)

    def find(self, name, has="value"):
        found = []

        def ready():
            self.root._view_model.refresh()
            named = (w for w in self.visible() if getattr(w, "description", "") == name)
            found[:] = [widget for widget in named if hasattr(widget, has) and not widget.disabled]
            return found

        wait_until(ready)
        return found[0]

    def press(self, name):
        self.find(name, "click").click()

    def set(self, name, value):
        self.find(name).value = value

    @property
    def text(self):
        return " ".join(w.value for w in self.visible() if isinstance(w, ipywidgets.HTML))

    def read(self, words):
        wait_until(lambda: words in self.text)


@pytest.fixture
def opened():
    """Makes widgets that are closed after the test."""
    made = []
    yield lambda kind, *given, **more: made.append(kind(*given, **more)) or made[-1]
    for widget in made:
        widget.close()


@pytest.fixture
def hands_on():
    return Hands


@pytest.fixture
def wire(opened):
    return lambda *given, **more: Wire(opened(*given, **more))


@pytest.fixture
def session():
    """A session on the stub robot, in place of the LIBERO one of tests/conftest.py."""
    with rp.Session(robot="stub", suite="stub_basket", task=0, seed=0) as session:
        yield session


@pytest.fixture
def panel_on(opened):
    """Opens a session's panel, with `hands` on its controls and wires to its other parts."""

    def open_panel(session):
        panel = opened(Panel, session)
        panel.hands = Hands(panel)
        panel.eye, panel.cards = Wire(panel.cameras), Wire(panel.trace)
        panel.checklist = Wire(panel.goal)
        return panel

    return open_panel


@pytest.fixture
def panel(session, panel_on):
    return panel_on(session)


@pytest.fixture
def page_on():
    """Shows a widget, or the panel of a session or a saved run, in Chromium. Gives the page.

    A second call shows something else in the same page. Keywords are Playwright's `new_page`'s.
    """
    pages = []
    with contextlib.ExitStack() as cleanup:

        def show(subject, **settings):
            if not pages:
                pages.append(cleanup.enter_context(browser.open_page(**settings)))
            root = subject if isinstance(subject, ipywidgets.Widget) else panel_of(subject)
            server = PageServer(root, 0)
            cleanup.callback(server.stop)
            pages[0].goto(server.url)
            return pages[0]

        yield show
