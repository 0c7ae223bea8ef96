"""Read what a replay needs from a run directory: the conversation, its results and its options."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rpent_nb._util import files
from rpent_nb.config.options import ENDPOINTS, Options
from rpent_nb.errors import UsageError, format_error, short_repr
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.transcript import Message, conversation_up_to, last_result

# The options that decide what a call gives back. None of them names code, a file or an address.
_REPLAYED_OPTIONS = (
    "policy_mode",
    "max_turns",
    "max_episode_steps",
    "max_programs",
    "code_timeout_s",
    "code_max_calls",
    "code_memory_mb",
    "perception",
    "images",
    "no_images",
    "image_size",
    "image_max_side",
    "toolset",
    "disabled_tools",
    "hide_success",
    "robo_api",
    "feedback",
    "primitives",
    "guides",
)


@dataclass(frozen=True)
class ReplaySource:
    """The conversation that led to the end of a saved run's current branch.

    Attributes:
        name: The name of the run's directory.
        result: The saved result.
        messages: The replies, the results and the prompts, without the system prompts.
        tree: The saved calls.
    """

    name: str
    result: Result
    messages: list[Message]
    tree: CallTree

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read a run directory, without loading its scene.

        Raises:
            UsageError: If it is no run directory, is damaged, or has no model's run.
        """
        saved = RunReader(directory)
        with _reported_as_damage(directory):
            messages = _conversation(saved)
            if not any(message.role == "assistant" for message in messages):
                planner = saved.result.planner.name if saved.result.planner else "none"
                raise UsageError(
                    f"{files.relative_to_cwd(directory)} has no model's reply to replay. "
                    f"Its planner is {planner}."
                )
            for message in messages:
                call_ids = {message.call, message.last_call}
                if message.role == "tool" and not call_ids <= saved.tree.calls.keys():
                    raise ValueError(f"its trace lacks call {message.call} of its transcript")
        return cls(directory.name, saved.result, messages, saved.tree)


def with_replayed_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return keywords with defaults from the run that `replay` names, if it names one.

    The saved run supplies its policy mode, limits, perception, image settings and choice of tools.
    """
    if (saved := _saved_result(keywords)) is None:
        return dict(keywords)
    fields = Options.model_fields
    kept = {name: saved.options.get(name, fields[name].default) for name in _REPLAYED_OPTIONS}
    if f"{kept['perception']}_endpoint" in ENDPOINTS:  # It needs an address, which must be given.
        del kept["perception"]
    with _reported_as_damage(saved.output_dir):
        kept["disabled_tools"] = [n for n in kept["disabled_tools"] if n not in saved.user_tools]
    if kept["robo_api"] == fields["robo_api"].default:  # Another API has defaults of its own.
        kept = {name: value for name, value in kept.items() if value != fields[name].default}
    return Options.given(kept) | Options.given(keywords)


def with_replayed_episode(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return `with_replayed_options`, plus the saved task and seed unless a task is given."""
    given = with_replayed_options(keywords)
    if given.get("suite") or given.get("bddl") or (saved := _saved_result(keywords)) is None:
        return given
    if saved.setup and "setup" not in given:
        warnings.warn(
            f"Code is not taken from a saved run. It had setup={short_repr(saved.setup, 200)}, "
            "and may drift without it.",
            stacklevel=4,
        )
    episode = saved.episode_options
    if "instructions" in given:
        episode.pop("instruction", None)
    return episode | given


def _saved_result(keywords: Mapping[str, Any]) -> Result | None:
    if not keywords.get("replay"):
        return None
    directory = Options.build(replay=keywords["replay"]).replay
    return RunReader(directory).result if directory else None


def _conversation(saved: RunReader) -> list[Message]:
    """Return the messages up to the branch's last result, and any replies that ended its run."""
    messages = saved.transcript
    last = last_result(messages, saved.tree.path)
    following = [m for m in messages[last + 1 :] if m.run == messages[last].run]
    if not any(message.role == "tool" for message in following):
        last += len(following)
    return conversation_up_to(messages, last)


@contextlib.contextmanager
def _reported_as_damage(directory: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(
            f"{files.relative_to_cwd(directory)} is damaged: {format_error(error)}."
        ) from error
