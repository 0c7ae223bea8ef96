"""Turn the text in the panel's planner pickers into options for the next run."""

import contextlib
from collections.abc import Mapping
from typing import Any

from rpent_nb._util.redaction import public_url
from rpent_nb.config.options import CHECKED_OPTIONS
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import UsageError
from rpent_nb.runner.connection_check import Connection, check_llm
from rpent_nb.session.flash_plans import has_plan
from rpent_nb.session.run_keywords import DEFAULT, RunKeywords
from rpent_nb.session.session import Session

PICKED_OPTIONS = ("planner", "model", "perception", "policy_mode")
ORACLE = "oracle"


def current_choice(session: Session) -> dict[str, str]:
    """Return the text that each picker shows until somebody changes it."""
    options = session.last_run_options
    return {name: _as_text(options.effective(name) or "") for name in PICKED_OPTIONS}


def changes(session: Session, picked: Mapping[str, str]) -> dict[str, Any]:
    """Return the options that the pickers change. An emptied picker asks for the default."""
    current = current_choice(session)
    changed = {name: text.strip() for name, text in picked.items() if text.strip() != current[name]}
    if "planner" in changed and "model" in picked:  # The old planner's model is not inherited.
        changed["model"] = picked["model"].strip()
    return {name: text or DEFAULT for name, text in changed.items()}


def run_options(session: Session, picked: Mapping[str, str]) -> RunKeywords:
    """Return the options that the next run gets, for `Session.start`."""
    return session.last_run_options.with_changes(changes(session, picked))


def address(session: Session, picked: Mapping[str, str]) -> str | None:
    """Return the `base_url` that the next run gets, without credentials."""
    with contextlib.suppress(UsageError):  # Starting the run says what is wrong.
        if url := run_options(session, picked).resolve().get("base_url"):
            return public_url(str(url))
    return None


def needs_oracle(session: Session, picked: Mapping[str, str]) -> bool:
    """Return whether to offer the oracle: no model is chosen, and Flash has no plan here."""
    planner, has_model = picked["planner"], bool(picked["model"].strip())
    if planner != "flash" and (planner != "api" or has_model):
        return False
    options, result = session.last_run_options, session.result
    if options.effective("plan") or options.effective("replay"):
        return False
    if has_plan(result.suite, result.task, options.effective("memory_dir")):
        return False
    return robot_registry.make(result.robot).oracle() is not None


def check_connection(session: Session, picked: Mapping[str, str]) -> Connection:
    """Test whether the next run's planner can reach its model."""
    keywords = run_options(session, picked).resolve()
    return check_llm(**{name: keywords[name] for name in CHECKED_OPTIONS if name in keywords})


def _as_text(value: object) -> str:
    """Return an option's text, or the name of a planner that was given as a class or an object."""
    if isinstance(value, str):
        return value.strip()
    return (value if isinstance(value, type) else type(value)).__name__
