"""The panel of a robot that gives no verdict, and dies in the middle of a call."""

import io

import numpy as np
import PIL.Image

import rpent_nb as rp
from tests.env.plugins import registered, stub_session
from tests.env.test_lost_robot import MOVE, MortalEnv, robot_with
from tests.helpers import scripted


def test_it_shows_a_notice_for_the_lost_images_and_no_failure(panel_on):
    with registered(mortal=robot_with(MortalEnv)), stub_session("mortal") as session:
        session._sim_thread.simulator.steps_left = 5
        session.run(planner=scripted(MOVE))
        for subject in (session, rp.load(session.output_dir)):
            panel = panel_on(subject)
            frame = panel.eye.wait("frame", lambda one: one["fine"] and one["tiles"][0]["state"])
            pictures = [np.asarray(PIL.Image.open(io.BytesIO(one))) for one in frame["buffers"]]
            assert [picture.shape[:2] for picture in pictures] == [(384, 512), (512, 384)]
            assert np.median(pictures[0]) == 64
            goal = panel.checklist.wait("goal", lambda goal: goal["phase"] == "ready")
            assert (goal["title"], goal["call"]) == ("", None)
            assert "can't tell" in goal["note"]
