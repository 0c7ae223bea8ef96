"""Give a diagnosis the clauses of a goal for two arms."""

from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects
from rpent_nb.robots.robosuite.two_arms.build import RobosuiteRules


def clause_tests(objects: SceneObjects) -> list[ClauseTest]:
    """Return a test for each clause of the scene's goal."""
    rules = objects.scene.rules
    assert isinstance(rules, RobosuiteRules)
    return [ClauseTest(clause, condition.holds) for clause, condition in rules.goal]
