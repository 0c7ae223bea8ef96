import numpy as np
import pytest
from matplotlib.figure import Figure

import rpent_nb as rp
from rpent_nb.testing import Reply
from rpent_nb.widgets import plot_gripper, plot_hand_path, plot_tokens
from tests.helpers import FINISH, grip, run


def axes(**settings):
    return Figure().add_subplot(**settings)


def test_the_hand_and_the_gripper_are_plotted_at_every_step(solved):
    saved, ends = rp.load(solved.output_dir), [call.steps for call in solved.trace]
    data = [call.result.data for call in solved.trace]
    solved.rewind(1)
    for subject in (solved, saved):
        path = np.array(plot_hand_path(subject, "main", ax=axes(projection="3d")).lines[0]._verts3d)
        assert path.T[ends] == pytest.approx(np.array([one["hand_xyz"] for one in data]), abs=1e-4)
        steps, opening = plot_gripper(subject, "main", ax=axes()).lines[0].get_data()
        assert steps.tolist() == list(range(ends[-1] + 1))
        assert opening[ends] == pytest.approx([one["opening"] * 1000 for one in data], abs=0.1)
    side = plot_hand_path(solved, plane="yz", ax=axes())
    assert (len(side.lines[0].get_xdata()), side.get_xlabel()) == (ends[0] + 1, "y (m)")
    with pytest.raises(rp.UsageError, match="Choose from: xy, xz, yz"):
        plot_hand_path(solved, ax=axes())
    with pytest.raises(rp.UsageError, match="No branch 'other'"):
        plot_gripper(solved, "other")


def test_tokens_are_plotted_by_turn(session):
    assert plot_tokens(session, ax=axes()).texts[0].get_text() == "No model reported tokens."
    first = Reply("", [grip(1), grip(1)], input_tokens=900, cached_tokens=300, output_tokens=7)
    result, _ = run(session, [first, Reply("No call."), FINISH])
    cached, fresh, output = (bars.datavalues for bars in plot_tokens(session, ax=axes()).containers)
    assert (cached[0], fresh[0], output[0], len(output)) == (300, 600, 7, 3)
    assert sum(cached + fresh) == result.planner.tokens.input
