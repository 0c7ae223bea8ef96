"""RoboDojo's evaluation loop for `rpent serve robodojo`.

Save this file as XPolicyLab/policy/rpent/deploy.py on the simulator's machine, and give the client
`--policy-name rpent`. It imports nothing, and leaves the simulator's scene and its judging alone.

Unlike the usual loop, it asks again while the model thinks, so that no request times out and no
step is spent. It sends images only when the server asks for them. It tells the server the task's
name and step limit, and at the end the verdict.
"""

VERSION = 1


def eval_one_episode(TASK_ENV, model_client):  # type: ignore[no-untyped-def]  # noqa: N803
    """Run one episode. RoboDojo calls this, with these very keywords."""
    env = TASK_ENV
    layouts = getattr(env, "env_seeds", None)
    about = {
        "version": VERSION,
        "task": getattr(env, "task_name", None),
        "layout": None if layouts is None else int(layouts[0]),
        "step_limit": getattr(env, "step_lim", None),
    }
    model_client.call(func_name="reset")
    if env.is_episode_end():  # A layout that RoboDojo found invalid.
        return
    observation, wants_images, is_over = env.get_obs(), True, False
    while not is_over:
        message = dict(observation, rpent=about)
        if not wants_images:
            message.pop("vision", None)
        reply = model_client.call(func_name="get_action", obs=message)[0]
        wants_images = reply["order"] == "look"
        if reply["order"] == "done" and isinstance(getattr(env, "success", None), list):
            # This is how a RoboDojo episode is given up: its final check then runs at once, and
            # sets the flag again if the goal holds.
            env.success[0] = False
            is_over = env.is_episode_end()
        if reply["order"] in ("act", "done") and not is_over:
            env.take_action(reply["action"])
            is_over = env.is_episode_end()
            observation = env.get_obs()
    outcome = {"observation": observation}
    if isinstance(getattr(env, "success", None), list):
        outcome["success"] = bool(env.success[0])
    model_client.call(func_name="trial_end", obs=outcome)
