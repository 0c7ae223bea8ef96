# From runs/first/attempt-1 (stub_basket task 0 seed 0, attempt 1, solved).

def deliver():
    """Carry the bottle to the basket."""
    robo.move_to(**{'xyz': [-0.2, -0.08, 0.25], 'gripper': -1})
    robo.move_to(**{'xyz': [-0.2, -0.08, 0.1], 'gripper': -1})
    robo.set_gripper(**{'gripper': 1, 'steps': 12})
    robo.move_to(**{'xyz': [-0.2, -0.08, 0.3], 'gripper': 1})
    robo.move_to(**{'xyz': [0.005, 0.258, 0.3], 'gripper': 1})
    robo.move_to(**{'xyz': [0.005, 0.258, 0.19], 'gripper': 1})
    robo.set_gripper(**{'gripper': -1, 'steps': 20})
