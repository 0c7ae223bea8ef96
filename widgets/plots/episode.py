"""Matplotlib plots of a branch. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import TracksHand, hands_of
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.record.run_record import Tokens
from rpent_nb.session.episode_view import BranchIndex, EpisodeView
from rpent_nb.widgets.state.transcript_index import TranscriptIndex
from rpent_nb.widgets.state.view_model import Subject, source_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLANES = ("xy", "xz", "yz", "xyz")
_MOST_NUMBERS = 30  # With more moving calls than this, none is numbered.
_NEAR_M = 0.02  # Calls that end this close share a label.
_STILL_M = 0.005  # One of several arms that stays within this during a call gets no number for it.


def plot_hand_path(
    subject: Subject, branch: str | None = None, *, plane: str = "xyz", ax: Axes | None = None
) -> Axes:
    """Plot the end effector's position at every step, and number the end of each moving call.

    A robot with several arms gets a line for each.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
        branch: By default, the current one. Plot several on the same axes to compare them.
        plane: `xy`, `xz`, `yz`, or `xyz` for three dimensions.
        ax: The axes to draw on, by default new ones. For `xyz`, their projection must be `3d`.

    Returns:
        The axes, in metres.

    Raises:
        UsageError: If the branch or the plane is unknown, the axes don't suit the plane, or the
            robot does not report its end effector.
    """
    if plane not in _PLANES:
        raise UsageError(unknown_name_message("plane", plane, _PLANES))
    if ax and (ax.name == "3d") != (plane == "xyz"):
        choices = "xyz" if ax.name == "3d" else ", ".join(_PLANES[:-1])
        raise UsageError(f"These axes can't show plane={plane!r}. Choose from: {choices}.")
    episode, name, branch_index = _open(subject, branch)
    paths = _read(episode, branch_index, lambda hand, state: hand.hand_position(state))
    axes: Any = ax or new_axes("3d" if plane == "xyz" else None, (5.5, 4.5))
    for arm, path in paths.items():
        moves = [
            (n, branch_index.ends[n])
            for n, call in enumerate(branch_index.calls, 1)
            if call.moved and (arm is None or _moves_in(path, *branch_index.ends[n - 1 : n + 1]))
        ]
        _draw_path(axes, path[:, ["xyz".index(axis) for axis in plane]], _label(name, arm), moves)
    axes.set(
        **{
            f"{plot_axis}label": f"{axis} (m)"
            for plot_axis, axis in zip("xyz", plane, strict=False)
        }
    )
    if plane == "xyz":  # A cube, so that a metre is as long on each axis.
        axes.autoscale()
        ends = np.reshape(axes.get_w_lims(), (3, 2))
        cube = ends.mean(axis=1)[:, None] + np.ptp(ends, axis=1).max() * np.array([-0.5, 0.5])
        axes.set(xlim=cube[0], ylim=cube[1], zlim=cube[2])
        axes.set_box_aspect((1, 1, 1), zoom=0.9)
    else:
        axes.set_aspect("equal", adjustable="datalim")
    axes.locator_params(nbins=5)
    axes.legend(title="Hand")
    return axes


def plot_gripper(subject: Subject, branch: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the gripper's opening at every step, shaded where it is commanded to close.

    A robot with several arms gets a line and a band of shade for each.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
        branch: By default, the current one.
        ax: The axes to draw on, by default new ones.

    Returns:
        The axes, in millimetres against simulator steps.

    Raises:
        UsageError: If the branch is unknown, or the robot does not report its end effector.
    """
    episode, name, branch_index = _open(subject, branch)
    readings = _read(episode, branch_index, lambda hand, state: hand.gripper(state))
    steps = [branch_index.locate(position)[2] for position in range(branch_index.ends[-1] + 1)]
    ax = ax or new_axes()
    for index, (arm, reading) in enumerate(readings.items()):
        opening, command = reading.T
        style = "--" if index else "-"  # Two grippers often move alike.
        colour = ax.plot(steps, opening * 1000, style, label=_label(name, arm))[0].get_color()
        top, bottom = 1 - np.array([index, index + 1]) / len(readings)  # A band for each arm.
        shade: dict[str, Any] = {"color": colour, "alpha": 0.12, "linewidth": 0}
        shade["label"] = f"{arm} told to close" if arm else "told to close"
        closing, across = (command > 0).tolist(), ax.get_xaxis_transform()
        ax.fill_between(steps, bottom, top, closing, transform=across, **shade)
    ax.set(xlabel="Simulator step", ylabel="Opening (mm)")
    ax.legend()
    return ax


def plot_tokens(subject: Subject, branch: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the tokens of each model reply as a stacked bar: cached input, other input, output.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
        branch: By default, the current one.
        ax: The axes to draw on, by default new ones.

    Returns:
        The axes.

    Raises:
        UsageError: If the branch is unknown.
    """
    episode, _, branch_index = _open(subject, branch)
    transcript = TranscriptIndex()
    transcript.follow(episode.messages, episode.tree.calls)
    messages = []
    for call in branch_index.calls:
        messages += transcript.before(call)
        if call.id == transcript.last_call(call.run):
            messages += transcript.tail(call.run)
    latest_run = len(episode.result.runs)
    if transcript.last_call(latest_run) is None and branch is None:
        messages += transcript.tail(latest_run)
    turns = [m.usage.tokens if m.usage else Tokens() for m in messages if m.role == "assistant"]
    counts = {
        "input, cached": [tokens.cache_read for tokens in turns],
        "input": [tokens.input - tokens.cache_read for tokens in turns],
        "output": [tokens.output for tokens in turns],
    }
    ax = ax or new_axes()
    below = np.zeros(len(turns))
    for label, heights in counts.items():
        ax.bar(np.arange(len(turns)) + 1, heights, bottom=below, label=label)
        below = below + heights
    ax.set(xlabel="Turn", ylabel="Tokens")
    ax.locator_params(integer=True)
    if below.any():
        ax.set_ylim(0, below.max() * 1.25)
        ax.legend(ncols=len(counts), loc="upper left")
    else:
        ax.text(0.5, 0.5, "No model reported tokens.", ha="center", transform=ax.transAxes)
    return ax


def _open(subject: Subject, branch: str | None) -> tuple[EpisodeView, str, BranchIndex]:
    """Return a subject's episode, and the name and index of one of its branches."""
    source = source_of(subject)
    storage = source.result.storage
    episode = EpisodeView(source)
    name = branch or storage.branch
    branch_index = BranchIndex()
    branch_index.follow(episode.tree, episode.tree.find(name))
    return episode, name, branch_index


def _read(
    episode: EpisodeView, branch_index: BranchIndex, read: Callable[[TracksHand, Floats], Any]
) -> dict[str | None, Floats]:
    """Return `read(hand, state)` at each position of a branch, by arm. A lone one is under None."""
    state_indices = [
        branch_index.locate(position)[1] for position in range(branch_index.ends[-1] + 1)
    ]
    arms = episode.arms
    values = episode.read_hand(
        state_indices,
        lambda robot, state: [read(hand, state) for hand in hands_of(robot, arms).values()],
    ).swapaxes(0, 1)
    return dict(zip(arms, values, strict=True)) if len(values) > 1 else {None: values[0]}


def _label(branch: str, arm: str | None) -> str:
    return f"{branch}, {arm}" if arm else branch


def _moves_in(path: Floats, first: int, last: int) -> bool:
    """Return whether a hand leaves its place between two positions."""
    return bool(np.ptp(path[first : last + 1], axis=0).max() > _STILL_M)


def _draw_path(axes: Any, path: Floats, label: str, moves: Sequence[tuple[int, int]]) -> None:
    """Draw one hand's path. `moves` has each call to mark, and the position at which it ends."""
    colour = axes.plot(*path.T, label=label)[0].get_color()
    axes.plot(*path[[0, *(end for _, end in moves)]].T, ".", color=colour)
    labels: dict[int, list[str]] = {}
    if len(moves) <= _MOST_NUMBERS:
        for n, end in moves:
            near = (other for other in labels if np.linalg.norm(path[other] - path[end]) < _NEAR_M)
            labels.setdefault(next(near, end), []).append(str(n))
    for end, numbers in labels.items():
        axes.text(*path[end], f" {', '.join(numbers)}", color=colour, fontsize="small")


def new_axes(projection: str | None = None, size: tuple[float, float] = (6.5, 2.8)) -> Axes:
    """Return the axes of a new pyplot figure, whose `size` is its width and height in inches."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
