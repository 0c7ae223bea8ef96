"""The driver's decisions about concurrency, with no process: limits, placement, permits, blame."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.runner.journal import JournalEntry
from rpent_nb.sweeps.concurrency import journals
from rpent_nb.sweeps.concurrency.blame import Blame
from rpent_nb.sweeps.concurrency.capacity import Capacity
from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.concurrency.permits import RateLimits, SpendingGuard
from rpent_nb.sweeps.concurrency.placement import WorkerPlacement
from rpent_nb.sweeps.concurrency.slots import OpenAttempt, WorkerSlot
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.schedule import Budget, Queue
from rpent_nb.sweeps.settings import Settings
from rpent_nb.sweeps.spec import SweepSpec

NEEDS = EpisodeNeeds(450, 20, "", False, 64, "provider", 600, True)
API = {"model": "anthropic:x", "api_key": "fake-key-00"}


def attempt(entry, needs=NEEDS):
    return OpenAttempt(hash(entry), entry, needs, Path(), None, 0, True)


def placed(tasks, seeds, needs=NEEDS, free_mb=16000, can_share=True, **settings):
    """Each of two workers' episodes by task, once no more can be placed, and the rest."""
    queue = Queue(Entry("a", "s", task, seed) for task in range(tasks) for seed in range(seeds))
    capacity = Capacity.of(Settings(**settings), [needs], tasks * seeds, 2, free_mb)
    slots = [WorkerSlot(None, ready=True) for _ in range(capacity.workers)]
    placement = WorkerPlacement(capacity, {"a": needs}, slots)
    placement.note_scene("a", can_share)
    while taken := placement.take(queue, ["a"]):
        slot, entry = taken
        slot.attempts[hash(entry)], slot.scenes[entry.scene] = attempt(entry, needs), needs.scene_mb
    tasks = [[one.entry.task for one in slot.attempts.values()] for slot in slots]
    return [{task: own.count(task) for task in own} for own in tasks], placement, queue


def test_a_task_stays_on_one_worker_unless_a_core_would_be_idle():
    assert placed(80, 10)[0] == [{0: 10, 2: 10, 4: 10, 6: 4}, {1: 10, 3: 10, 5: 10}]
    assert placed(1, 100)[0] == [{0: 32}, {0: 32}]


def test_memory_bounds_the_scenes_and_the_sdks_processes():
    workers, placement, _ = placed(80, 1, free_mb=4000, concurrency=64)
    assert (sum(map(len, workers)), placement.shortfall) == (5, "the free memory allowed no more")
    assert placed(1, 100, replace(NEEDS, episode_mb=300), free_mb=4000)[0] == [{0: 3}, {0: 2}]


def test_workers_alone_means_episodes_at_a_time():
    assert placed(1, 100, workers=3)[0] == [{0: 1}] * 3
    assert placed(1, 100, workers=1, concurrency=5)[0] == [{0: 5}]
    assert placed(1, 100, concurrency=1)[0] == [{0: 1}]


@pytest.mark.parametrize(
    "case", [{"can_share": False}, {"needs": replace(NEEDS, needs_own_worker=True)}]
)
def test_what_cannot_share_gets_more_workers_only_if_concurrency_is_given(case):
    for settings, wanted in [
        ({}, 2),
        ({"concurrency": 5}, 5),
        ({"concurrency": 5, "workers": 2}, 2),
    ]:
        workers, placement, queue = placed(1, 100, **case, **settings)
        assert (workers, placement.wanted_workers(queue, [])) == ([{0: 1}] * 2, wanted)


def needs_of(**options):
    spec = SweepSpec.of({"robot": "stub", "suite": "stub_basket", "tasks": 0, **options})
    return spec.worker_configs["default"].needs


@pytest.mark.parametrize(
    ("options", "in_flight"),
    [
        (API, 64),
        ({"planner": "claude_code"}, 64),
        ({**API, "base_url": "http://localhost:8000/v1"}, 4),
        ({**API, "base_url": "http://192.168.1.5:8000/v1"}, 4),
        ({"planner": "oracle"}, None),
        ({**API, "explore": True}, None),
        ({**API, "memory_dir": "memory", "memory_access": "write"}, None),
        ({**API, "setup": print}, None),
    ],
)
def test_the_default_follows_from_the_planner(options, in_flight):
    assert needs_of(**options).default_in_flight == in_flight


def test_sdks_and_sandboxes_count_toward_memory():
    plain, code = needs_of(**API), needs_of(**API, policy_mode="code")
    assert plain.episode_mb < code.episode_mb < needs_of(planner="claude_code").episode_mb
    assert plain.process_key == code.process_key != needs_of(**API, verbose=True).process_key


@pytest.mark.parametrize("value", [0, -1, 5000, 1.5, True, "many"])
def test_a_bad_concurrency_is_refused(value):
    with pytest.raises(rp.UsageError, match="concurrency"):
        needs_of(planner="oracle", concurrency=value)


def test_requests_come_back_one_by_one_after_a_rate_limit():
    def permits(start, end):
        moments = (start + n / 1000 for n in range(int((end - start) * 1000)))
        return [now for now in moments if limits.held and limits.take_permit("provider", now)]

    limits = RateLimits()
    for now in (0, 0.1, 0.2):  # One burst.
        limits.note_refusal(NEEDS, 10, now)
    assert limits.take_permit("another", 1)
    first = permits(0, 11)
    assert (first[0], len(first)) == (pytest.approx(10.2, abs=0.002), 4)
    limits.note_refusal(NEEDS, 1, 11)
    gaps = [b - a for a, b in itertools.pairwise(permits(11, 30))]
    assert gaps[0] > first[1] - first[0] > gaps[-1]
    assert not limits.held


def test_a_provider_that_answers_nothing_is_not_held_for_good():
    limits = RateLimits()
    limits.note_refusal(NEEDS, 500, 0)
    limits.note_refusal(NEEDS, 500, 501)
    assert (limits.take_permit("provider", 599), limits.take_permit("provider", 601)) == (
        False,
        True,
    )
    limits.note_reply("provider")
    assert not limits.take_permit("provider", 602)


def test_64_episodes_pass_the_cost_limit_by_at_most_one_episode():
    budget = Budget(100)
    guard, attempts = SpendingGuard(budget), [attempt(Entry("a", "s", 0, n)) for n in range(64)]
    attempts[0].permitted_at_usd, attempts[0].cost_usd = 0, 1  # A reply costs 1, an episode 20.
    while not guard.is_exhausted(attempts):
        for one in attempts:
            one.asked_at = 0
            guard.note_request(one)
        for one in attempts:
            if guard.allows(one, attempts):
                one.asked_at, one.permitted_at_usd = None, one.cost_usd
        for one in [one for one in attempts if one.asked_at is None]:
            one.cost_usd += 1
            if one.cost_usd == 20:
                attempts.remove(one)
                budget.spent += 20
    assert (budget.spent, 100 <= 20 + sum(one.cost_usd for one in attempts) <= 120) == (20, True)


def test_only_an_episode_that_ran_alone_is_blamed():
    limits, entries = {}, [Entry("a", "s", 0, seed) for seed in range(8)]
    blame = Blame(limits)
    assert (blame.note_death(entries, entries[:1], []), limits) == ([], {entries[0]: 1})
    assert blame.note_death(entries[:1], [], entries) == entries[:1]
    assert (blame.note_death(entries[1:], [], []), limits[entries[1]]) == ([], 3)
    fresh = [Entry("a", "s", 1, 0)]
    assert [blame.note_death(fresh, [], fresh) for _ in range(2)] == [[], fresh]


def test_a_journal_survives_a_cut_line_and_drops_replaced_entries():
    def add(index, text):
        journals.append(
            Path("a"), JournalEntry(index=index, kind="turn", values={"text": text}, elapsed_s=0)
        )

    for index, text in enumerate("abc"):
        add(index, text)
    path = journals.path_of(Path("a"))
    path.write_bytes(path.read_bytes()[:-5])
    assert len(journals.read(Path("a"))) == 2
    add(1, "d")
    assert [entry.values["text"] for entry in journals.read(Path("a"))] == ["a", "d"]
