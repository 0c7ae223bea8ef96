"""Turn the text in the panel's planner pickers into options for the next run."""

from collections.abc import Mapping
from typing import Any

from rpent_nb.config.options import CHECKED_OPTIONS
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import RPentError
from rpent_nb.runner.connection_check import Connection, check_llm
from rpent_nb.runner.registry import planner_registry
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.flash_plans import has_plan
from rpent_nb.session.run_keywords import DEFAULT, RunKeywords
from rpent_nb.session.session import Session
from rpent_nb.widgets.state.request_route import UNKNOWN, RequestRoute, find_route

PICKED_OPTIONS = ("planner", "model", "perception", "policy_mode")
ORACLE = "oracle"

_HIDDEN_PLANNERS = {"replay", "mcp", "policy"}  # Each needs a terminal, a file or a saved run.
_WITHOUT_CODE_MODE = ("flash", ORACLE)


def planner_names(session: Session) -> list[str]:
    """Return the planners to choose from: the registered ones, and any that the session has had."""
    options = session.last_run_options
    # One that only a saved run names may be anybody's code, which choosing it would import.
    given = (name for name, own in options.by_planner.items() if "planner" in own)
    return sorted({*planner_registry.names} - _HIDDEN_PLANNERS | {*given, options.planner_name})


def current_choice(session: Session) -> dict[str, str]:
    """Return the text that each picker shows until somebody changes it."""
    options = session.last_run_options
    texts = {name: str(options.effective(name) or "").strip() for name in PICKED_OPTIONS}
    return texts | {"planner": options.planner_name}


def own_choice(session: Session, planner: str, mode: str) -> dict[str, str]:
    """Return the text of the model and mode pickers for a planner, as that planner last had them.

    Args:
        session: The session.
        planner: The planner that has just been picked.
        mode: The mode on show, which a planner that has not run yet keeps if it can.
    """
    options = session.last_run_options
    if planner in options.by_planner:
        mode = RunKeywords(options.by_planner[planner]).effective("policy_mode").strip().lower()
    if planner != options.planner_name:
        try:
            options = options.with_changes({"planner": planner})
        except RPentError:  # Starting the run says what is wrong with the planner.
            options = RunKeywords({})
    return {
        "model": (options.effective("model") or "").strip(),
        "policy_mode": "tools" if planner in _WITHOUT_CODE_MODE else mode,
    }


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


def route(session: Session, picked: Mapping[str, str]) -> RequestRoute:
    """Return where the next run's requests go."""
    try:
        return find_route(run_options(session, picked))
    except RPentError:  # Starting the run says what is wrong.
        return UNKNOWN


def needs_oracle(
    session: Session, picked: Mapping[str, str], task: tuple[str, int] | None = None
) -> bool:
    """Return whether to offer the oracle: no model is chosen, and Flash has no plan for the task.

    Args:
        session: The session.
        picked: The text in the planner pickers.
        task: The next run's suite and task. By default, those of the open episode.
    """
    planner, has_model = picked["planner"], bool(picked["model"].strip())
    if planner != "flash" and (planner != "api" or has_model):
        return False
    options, result = session.last_run_options, EpisodeView(session).result
    if options.effective("plan") or options.effective("replay"):
        return False
    suite, index = task or (result.suite, result.task)
    if has_plan(suite, index, options.effective("memory_dir")):
        return False
    return robot_registry.make(result.robot).oracle() is not None


def check_connection(session: Session, picked: Mapping[str, str]) -> Connection:
    """Test whether the next run's planner can reach its model."""
    keywords = run_options(session, picked).resolve()
    return check_llm(**{name: keywords[name] for name in CHECKED_OPTIONS if name in keywords})
