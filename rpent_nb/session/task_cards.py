"""Save an episode's task card, and show what a model is told before it writes a whole program."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rpent_nb._util import files, images
from rpent_nb.config.options import Options
from rpent_nb.config.task_card import CARD, CARD_FILES, TaskCard
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.runner.prompts import PromptBundle, render_prompts
from rpent_nb.session.output_location import RUNS
from rpent_nb.session.session import Session


def save_card(**keywords: Any) -> Path:
    """Load an episode, and save its task card with each camera's first image.

    Args:
        **keywords: The episode's options, such as `suite`, `task` and `seed`. `out` is the folder
            to write in, by default `runs/card`.

    Returns:
        The path of `card.json`.

    Raises:
        UsageError: If an option is invalid, or the folder has a card already or can't be written.
    """
    given = Options.given(keywords)
    folder = Options.build(**given).output_dir or Path(RUNS, "card").absolute()
    for name in (CARD, CARD_FILES):
        if os.path.lexists(folder / name):
            taken = files.relative_to_cwd(folder / name)
            raise UsageError(f"{taken} exists already. Choose another output directory.")
    if not files.can_make(folder):
        raise UsageError(f"Can't write in {files.relative_to_cwd(folder)}. Choose another folder.")
    with _unsaved_session(given) as session:
        result, first = session.result, session._dispatcher().observe()
        pictures = {} if session.options.no_images else first.images
        paths = {camera: f"{CARD_FILES}/{camera}.png" for camera in pictures}
        contents = {paths[camera]: images.png(image) for camera, image in pictures.items()}
        episode = result.episode_options
        if result.task_file:
            contents[f"{CARD_FILES}/{result.task_file}"] = Path(episode.pop("bddl")).read_bytes()
        card = TaskCard(
            **{name: episode.pop(name) for name in ("robot", "suite", "task", "seed")},
            task_language=result.instruction,
            max_env_steps=session.options.max_episode_steps,
            state=dict(first.data),
            images=paths,
            task_file=result.task_file,
            setup=result.setup,
            options=episode,
        )
    contents[CARD] = f"{card.model_dump_json(indent=2)}\n".encode()  # Last, once the rest is there.
    for name, content in contents.items():
        files.make_parent(folder / name)
        files.write_atomically(folder / name, content)
    return folder / CARD


def generation_prompts(**keywords: Any) -> PromptBundle:
    """Return the prompts that `generate` sends with these options.

    Args:
        **keywords: As for `generate`. With a card, its scene is loaded for the first state. With no
            task at all, the robot's first one stands in.

    Raises:
        UsageError: If an option is invalid.
    """
    given = {"policy_mode": "generate"} | Options.given(keywords)
    if keywords.get("card"):
        with _unsaved_session(given) as session:
            warn_if_unlike_card(session, keywords)
            return session.prompts()
    options = Options.build(**given)
    if not (options.suite or options.bddl):
        first_suite = next(iter(robot_registry.make(options.robot).suites()), None)
        options = options.model_copy(update={"suite": first_suite})
    return render_prompts(*find_task(options), options, None)


def warn_if_unlike_card(session: Session, keywords: Mapping[str, Any]) -> None:
    """Warn if a session was opened from a card, and has another instruction than the card.

    The scene's own instruction is used, since that is the one which matches its goal.
    """
    if not keywords.get("card") or keywords.get("instruction") or keywords.get("instructions"):
        return
    wanted = TaskCard.read(keywords["card"])[0].task_language
    if wanted.casefold().split() != session.instruction.casefold().split():
        warnings.warn(
            f"The card says {short_repr(wanted, 200)}, but this episode's instruction is "
            f"{short_repr(session.instruction, 200)}. To use the card's, give --instruction.",
            stacklevel=3,
        )


@contextlib.contextmanager
def _unsaved_session(given: Mapping[str, Any]) -> Iterator[Session]:
    """Open a session that leaves no run directory behind."""
    with (
        tempfile.TemporaryDirectory(prefix="rpent-card-") as folder,
        Session(**{**given, "output_dir": folder}) as session,
    ):
        yield session
