"""Makes a solved oracle episode fail on purpose: one fault of a known kind, at a known call.

The session is rewound to just before one of the oracle's calls, and the fault takes that call's
place. The oracle's later calls follow unchanged, as from a planner that has not noticed. Only after
a blocked motion does it give up, as the oracle does.

Whether a fault took effect is judged from the tools' results and the oracle's own view of the
scene. Nothing here uses the code that diagnoses.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

import rpent_nb as rp
from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import OracleQuery
from rpent_nb.record.trace import CallRecord
from rpent_nb.robots.privileged.oracle.pixels import choose_pixel
from rpent_nb.robots.privileged.oracle.situation import JointClause

T = TypeVar("T")

JOINT_TOOLS = ("pull_open", "push_shut", "turn_on", "turn_off")
CLEAN_BRANCH = "main"


class NotApplicableError(Exception):
    """This episode has no call, or no object, with which to make the fault."""


class NoEffectError(Exception):
    """The injected calls ran, but did not do what the fault consists of."""


class Variant(NamedTuple):
    """One way to make a fault: its kind, and a method of `Injector` that returns its call."""

    cause: str
    inject: Callable[["Injector"], int]


class Injector:
    """Makes faulty branches of a session whose branch `main` the oracle has solved.

    Args:
        session: That session.
        random: Chooses the call, and the size and direction of each fault.
    """

    def __init__(self, session: rp.Session, random: np.random.Generator) -> None:
        self.session, self.random = session, random
        self.clean: Sequence[CallRecord] = session.branches[CLEAN_BRANCH].trace
        self._replaced = 0
        self._goal_objects = self._truth(
            lambda _, goal, __: {c.item for c in goal if not isinstance(c, JointClause)}
        )
        self._held = [self._held_after(n) for n in range(len(self.clean) + 1)]

    # no_motion and incomplete

    def disabled_tools(self) -> int:
        self._go_before(1)
        self.session.disable_tools(*{call.tool for call in self.clean} - {"finish"})
        try:
            self._replay(self.clean)
        finally:
            self.session.enable_tools()
        return 1

    def early_finish(self) -> int:
        acts = [n for n, call in enumerate(self.clean, 1) if call.moved and call.tool != "look_at"]
        self._go_before(self._choose(acts[1:]))
        return self._call("finish", status="success")

    # wrong_object

    def other_object(self) -> int:
        self._go_before(self._choose([*self._picks(), *self._calls_of(*JOINT_TOOLS)]))

        def other_pixel(query: OracleQuery, goal: Any, facts: Any) -> dict[str, Any] | None:
            places = {getattr(clause, "base", None) for clause in goal}
            name = self._choose(sorted(set(facts.loose) - self._goal_objects - places))
            return choose_pixel(query, facts.item(name), facts.is_unmoved)

        n = self._succeed("pick_up", self._truth(other_pixel))
        if self._now_held() in (None, *self._goal_objects):
            raise NoEffectError
        return self._go_on(n)

    def other_drawer(self) -> int:
        self._go_before(self._choose(self._calls_of("pull_open")))

        def other_pixel(query: OracleQuery, goal: Any, facts: Any) -> dict[str, Any] | None:
            wanted = {clause.move.part for clause in goal if isinstance(clause, JointClause)}
            others = [part for part in facts.mechanisms if part.is_slide and part.is_shut]
            part = self._choose([part for part in others if wanted and part.name not in wanted])
            return choose_pixel(query, part.move(opening=True).target, facts.is_unmoved)

        return self._go_on(self._succeed("pull_open", self._truth(other_pixel)))

    # wrong_place

    def on_the_table(self) -> int:
        self._go_before(self._choose(self._puts()))
        return self._go_on(self._succeed("put_down", {"xyz": self._free_spot().tolist()}))

    def on_another_object(self) -> int:
        self._go_before(self._choose(self._puts()))

        def other_top(_: OracleQuery, goal: Any, facts: Any) -> list[float]:
            places = {getattr(clause, "base", None) for clause in goal}
            name = self._choose(sorted(set(facts.loose) - self._goal_objects - places))
            return list(facts.support(name).centre)

        return self._go_on(self._succeed("put_down", {"xyz": self._truth(other_top)}))

    def beside_the_place(self) -> int:
        n = self._choose(self._puts())
        self._go_before(n)
        placed = np.array(self.clean[n - 1].result.data["placed_xyz"])
        xyz = placed + self._sideways(0.05, 0.15)
        return self._go_on(self._succeed("put_down", {"xyz": xyz.tolist()}))

    # missed_grasp

    def grasp_beside(self) -> int:
        return self._miss(lambda centre, _: centre + self._sideways(0.06, 0.1))

    def grasp_too_high(self) -> int:
        return self._miss(lambda _, top: top + self._up(0.02, 0.05))

    # dropped

    def open_in_the_air(self) -> int:
        self._carry_partway()
        return self._lose(self._call("release"))

    def open_while_moving(self) -> int:
        hand = self._carry_partway()
        xyz = hand + self._sideways(0.1, 0.15)
        return self._lose(self._call("move_to", xyz=xyz.tolist(), gripper=-1))

    def slip(self) -> int:
        xyz = self._carry_partway() + self._sideways(0.08, 0.12)
        with self._without_friction():
            n = self._call("move_to", xyz=xyz.tolist())
        return self._lose(n)

    # blocked

    def into_the_table(self) -> int:
        self._go_before(
            self._choose([*self._picks(), *self._puts(), *self._calls_of(*JOINT_TOOLS)])
        )
        spot = self._free_spot()
        self._move_over(spot, self._hand()[2] + 0.05)
        return self._stall(spot - self._up(0.1, 0.15))

    def into_a_fixture(self) -> int:
        self._go_before(
            self._choose([*self._picks(), *self._puts(), *self._calls_of(*JOINT_TOOLS)])
        )

        def fixture_centre(_: OracleQuery, __: Any, facts: Any) -> Floats:
            fixed = {facts.owner(body) for body in facts.fixed_bodies()} - {None}
            return np.array(facts.centre(self._choose(sorted(fixed))))

        return self._stall(self._truth(fixture_centre))

    def out_of_reach(self) -> int:
        self._go_before(
            self._choose([*self._picks(), *self._puts(), *self._calls_of(*JOINT_TOOLS)])
        )
        self._move_over(self._hand(), self._hand()[2] + 0.15)
        return self._stall(self._hand() + np.array([0.9, self.random.uniform(-0.3, 0.3), 0]))

    # The steps that they share

    def _miss(self, aim: Callable[[Floats, Floats], Floats]) -> int:
        """Close the fingers at a point near an object, which `aim` gets the middle and top of."""
        n = self._choose(self._picks())
        self._go_before(n)
        name = self._held[n]
        point = aim(*self._truth(lambda *truth: self._middle_and_top(truth[2], name)))
        self._call("release")
        self._move_over(point, point[2] + 0.15)
        self._call("move_to", xyz=point.tolist())
        closing = self._call("set_gripper", gripper=1, steps=int(self.random.integers(5, 16)))
        self._call("move_to", xyz=(point + self._up(0.1, 0.15)).tolist())
        if self._now_held():
            raise NoEffectError
        return self._go_on(closing)

    @staticmethod
    def _middle_and_top(facts: Any, name: str | None) -> tuple[Floats, Floats]:
        return facts.centre(name), facts.support(name).centre

    def _carry_partway(self) -> Floats:
        """Lift an object, and take it some of the way to its place. Return the hand's position."""
        n = self._choose(self._puts())
        self._go_before(n)
        hand, placed = self._hand(), np.array(self.clean[n - 1].result.data["placed_xyz"])
        partway = hand + self.random.uniform(0, 0.5) * (placed - hand)
        self._move_over(partway, hand[2] + self.random.uniform(0.04, 0.15))
        if not self._now_held():
            raise NoEffectError
        return self._hand()

    def _lose(self, n: int) -> int:
        if self._now_held():
            raise NoEffectError
        self._replaced -= 1  # The `put_down` is still made, with nothing in the gripper.
        return self._go_on(n)

    def _stall(self, xyz: Floats) -> int:
        held = self._now_held()
        n = self._call("move_to", xyz=xyz.tolist(), max_steps=200)
        if self.session.trace[-1].result.data.get("stopped_by") != "stalled":
            raise NoEffectError
        if self._now_held() != held:  # It would be two faults.
            raise NoEffectError
        self._call("finish", status="failure")
        return n

    @contextlib.contextmanager
    def _without_friction(self) -> Iterator[None]:
        friction = self.session.sim.model.geom_friction
        before = friction.copy()
        friction[:] *= 1e-3
        try:
            yield
        finally:
            friction[:] = before

    def _move_over(self, point: Floats, height: float) -> None:
        """Rise to a height, and go across to above a point."""
        hand = self._hand()
        for xy in (hand[:2], point[:2]):
            self._call("move_to", xyz=[*xy, max(height, hand[2])], max_steps=150)
            if not self.session.trace[-1].result.data.get("arrived"):
                raise NoEffectError

    def _free_spot(self) -> Floats:
        def find(_: OracleQuery, goal: Any, facts: Any) -> Any:
            places = [clause.target for clause in goal if hasattr(clause, "target")]
            return facts.free_spot(facts.held or self._choose(facts.loose), places)

        if (spot := self._truth(find)) is None:
            raise NotApplicableError
        return np.array(spot.centre)

    def _sideways(self, least: float, most: float) -> Floats:
        angle = self.random.uniform(0, 2 * np.pi)
        return self.random.uniform(least, most) * np.array([np.cos(angle), np.sin(angle), 0])

    def _up(self, least: float, most: float) -> Floats:
        return np.array([0, 0, self.random.uniform(least, most)])

    # The oracle's calls

    def _calls_of(self, *tools: str) -> list[int]:
        return [n for n, call in enumerate(self.clean, 1) if call.tool in tools]

    def _picks(self) -> list[int]:
        return [n for n in self._calls_of("pick_up") if self._held[n] in self._goal_objects]

    def _puts(self) -> list[int]:
        """Return each call that puts an object of the goal down for the last time."""
        last = {self._held[n - 1]: n for n in self._calls_of("put_down")}
        puts = [n for name, n in last.items() if name in self._goal_objects]
        return [n for n in puts if self.clean[n - 1].result.data.get("placed_xyz")]

    def _go_before(self, n: int) -> None:
        self.session.rewind(n - 1, CLEAN_BRANCH)
        self._replaced = n

    def _go_on(self, fault: int) -> int:
        """Make the oracle's remaining calls, and return the number of the faulty one."""
        self._replay(self.clean[self._replaced :], len(self.session.trace) - self._replaced)
        return fault

    def _replay(self, calls: Sequence[CallRecord], inserted: int = 0) -> None:
        """Make calls again. `inserted` is how many more calls the branch has than the clean one."""
        for call in calls:
            arguments = dict(call.arguments)
            if arguments.get("step", -1) > self._replaced:
                arguments["step"] += inserted
            with contextlib.suppress(rp.ToolError):
                self.session.call(call.tool, **arguments)

    def _call(self, tool: str, **arguments: Any) -> int:
        """Make a call, and return its number."""
        try:
            self.session.call(tool, **arguments)
        except rp.ToolError as error:
            raise NoEffectError from error
        return len(self.session.trace)

    def _succeed(self, tool: str, arguments: Mapping[str, Any] | None) -> int:
        if arguments is None:
            raise NotApplicableError
        n = self._call(tool, **arguments)
        if not self.session.trace[-1].result.data["ok"]:
            raise NoEffectError
        return n

    def _choose(self, choices: Sequence[T]) -> T:
        if not choices:
            raise NotApplicableError
        return choices[self.random.integers(len(choices))]

    # Ground truth, as the oracle reads it

    def _truth(self, read: Callable[[OracleQuery, Any, Any], T]) -> T:
        """Call a function with the oracle's query, the goal's clauses and the scene's facts."""
        from rpent_nb.robots.libero.oracle_goal import read_situation

        episode, options = self.session._episode, self.session.options
        query = OracleQuery(episode.states, episode.task, options.seed, options.image_side)
        return episode.sim_thread.executor.call(lambda: read(query, *read_situation(query)))

    def _hand(self) -> Floats:
        return self._truth(lambda query, *_: np.array(query.episode.simulator.hand().position))

    def _now_held(self) -> str | None:
        return self._truth(lambda _, __, facts: facts.held)

    def _held_after(self, n: int) -> str | None:
        self.session.rewind(n, CLEAN_BRANCH)
        return self._now_held()


VARIANTS = {
    variant.inject.__name__: variant
    for variant in (
        Variant("no_motion", Injector.disabled_tools),
        Variant("incomplete", Injector.early_finish),
        Variant("wrong_object", Injector.other_object),
        Variant("wrong_object", Injector.other_drawer),
        Variant("wrong_place", Injector.on_the_table),
        Variant("wrong_place", Injector.on_another_object),
        Variant("wrong_place", Injector.beside_the_place),
        Variant("missed_grasp", Injector.grasp_beside),
        Variant("missed_grasp", Injector.grasp_too_high),
        Variant("dropped", Injector.open_in_the_air),
        Variant("dropped", Injector.open_while_moving),
        Variant("dropped", Injector.slip),
        Variant("blocked", Injector.into_the_table),
        Variant("blocked", Injector.into_a_fixture),
        Variant("blocked", Injector.out_of_reach),
    )
}
"""Every way to make a fault, by name."""
