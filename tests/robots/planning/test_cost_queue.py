"""`CostQueue` releases a candidate only once no unchecked one can beat it."""

from rpent_nb.robots.planning.cost_queue import CostQueue


def test_candidates_up_to_a_bound_leave_cheapest_first_and_the_rest_wait():
    queue = CostQueue()
    for cost, name in [(4.0, "d"), (1.0, "a"), (3.0, "c"), (2.0, "b")]:
        queue.add(cost, name)
    assert queue.count_under(2.0) == 1
    assert list(queue.pop_up_to(0.5)) == []
    assert list(queue.pop_up_to(2.0)) == ["a", "b"]
    assert queue.ranked() == ["c", "d"]
