"""An arm's oracle: it turns a goal and the ground truth into calls of the pointing tools.

`situation` describes the goal and the scene, `steps` chooses what to do next, `targets` says which
pixels show a thing, and `pixels` draws one of them. `advisor` puts these together.
"""
