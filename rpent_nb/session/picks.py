"""Start, fork and check with a few picked options, on top of those that a session last ran with.

A pick is one of `PICKS` as text. As in a fork, no key or address goes to another provider.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from rpent_nb._util.redaction import public_url
from rpent_nb.config.options import CHECKED_OPTIONS, Options
from rpent_nb.errors import UsageError
from rpent_nb.record.call_tree import check_call_index
from rpent_nb.runner.connection_check import Connection, check_llm
from rpent_nb.session import option_inheritance
from rpent_nb.session.run import Run
from rpent_nb.session.session import Session

PICKS = ("planner", "model", "perception", "policy_mode")


def standing(session: Session) -> dict[str, str]:
    """What each pick is until somebody changes it."""
    keywords, saved = _base(session), session._saved
    if saved and saved.planner and "planner" not in keywords:
        keywords = {"planner": saved.planner.name, "model": saved.options.get("model"), **keywords}
    values = {name: keywords.get(name, Options.model_fields[name].default) or "" for name in PICKS}
    return {name: _name(value) for name, value in values.items()}


def address(session: Session, picks: Mapping[str, str]) -> str | None:
    """The `base_url` that a run would be given, without credentials."""
    with contextlib.suppress(UsageError):  # Starting it says what is wrong.
        if url := _keywords(session, picks).get("base_url"):
            return public_url(str(url))
    return None


def start(session: Session, picks: Mapping[str, str], *, paused: bool, say: str | None) -> Run:
    """`Session.start`."""
    return session._start(_keywords(session, picks), paused, None, say, None)


def fork(session: Session, branch: str, n: int, picks: Mapping[str, str], say: str | None) -> Run:
    """Start a paused run from the world and the conversation after `n` calls of any branch."""
    # Whatever is refused is refused here, before any change.
    loop = session._live.create_run(session.options, _keywords(session, picks), True, None, say)
    _require_place(session, branch, n)
    if run := session.latest_run:
        run.stop()
    rewind(session, branch, n)
    session._live.begin(session, loop, run._known_calls if run else lambda: loop.episode.branch)
    session._resumes = False
    return Run(session, loop)


def rewind(session: Session, branch: str, n: int) -> None:
    """`Session.rewind`, on any branch."""
    _require_place(session, branch, n)
    if branch != session._episode.tree.name:
        session.checkout(branch)
    session.rewind(n)


def check(session: Session, picks: Mapping[str, str]) -> Connection:
    """`check_llm`."""
    keywords = _keywords(session, picks)
    return check_llm(**{name: keywords[name] for name in CHECKED_OPTIONS if name in keywords})


def _require_place(session: Session, branch: str, n: int) -> None:
    tree = session._episode.tree
    check_call_index(n, tree.depth(tree.find(branch)))


def _name(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return (value if isinstance(value, type) else type(value)).__name__


def _base(session: Session) -> dict[str, Any]:
    latest = session._live.keywords or session._given
    episode = {k: v for k, v in session._given.items() if Options.flag(k).scope == "episode"}
    return {**{k: v for k, v in latest.items() if Options.flag(k).scope != "episode"}, **episode}


def _keywords(session: Session, picks: Mapping[str, str]) -> dict[str, Any]:
    before = standing(session)
    changes = {name: text.strip() for name, text in picks.items() if text.strip() != before[name]}
    if "planner" in changes and "model" in picks:  # The old planner's model is left behind.
        changes["model"] = picks["model"].strip()
    keywords = option_inheritance.for_run(
        session._saved, option_inheritance.for_fork(_base(session), changes)
    )
    # To `inherit`, empty text is no change. Here it asks for the default.
    return {name: value for name, value in keywords.items() if changes.get(name) != ""}
