"""The fuzzer itself. Its short runs on each target are in conformance/test_scenarios.py."""

import re
import subprocess
import sys

import pytest

from conformance import faulty
from conformance.scenario import Scenario, load
from conformance.scenarios.script import FRAME, FREE
from conformance.session import Mismatch, Session, play
from conformance.steps import Gate, Read, Unplayable, Write
from conformance.targets import REPOSITORY, open_target
from fuzz import large_moves, race_moves
from fuzz.aiming import OUTCOMES, within_reach
from fuzz.campaign import Campaign
from fuzz.shrink import shrink
from fuzz.world import Dice, Spent, World
from minibox.model import Status

pytestmark = pytest.mark.slow


def fuzz(*arguments):
    command = [sys.executable, "-m", "fuzz", *arguments]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)


def test_a_campaign_reaches_every_hypercall_and_failure_condition():
    campaign = Campaign(1, most_steps=50_000, until_all_reached=True)
    with open_target("host") as host:
        campaign.run(host)
    assert campaign.mismatch is None, campaign.mismatch.with_replay()
    assert campaign.missed == set()


def test_host_and_model_together_can_give_every_outcome():
    with open_target("host") as host, open_target("model") as model:
        assert within_reach(host.capabilities) | within_reach(model.capabilities) == OUTCOMES


@pytest.mark.parametrize(
    ("doubtful", "cause"),
    [
        (lambda miee: Read(miee.image.page, size=0), "no bytes"),
        (lambda miee: Write(miee.image.page, b""), "no bytes"),
        (lambda miee: Gate(miee.name, "clock", then=FREE), "would not report"),
        (lambda miee: Gate(miee.name, "random", (FRAME, 64), then=FREE), "would not report"),
    ],
)
def test_a_step_that_a_sound_target_would_fail_is_refused(doubtful, cause):
    with open_target("model") as model:
        world = World(Session(model, Scenario("doubtful")))
        world.map_arena()
        miee = world.puppet()
        with pytest.raises(Unplayable, match=cause):
            world.session.play(doubtful(miee))


def test_a_seed_repeats_a_campaign():
    first, again = (Campaign(1, most_steps=300) for _ in range(2))
    with open_target("host") as host:
        first.run(host)
        again.run(host)
    assert (first.outcomes, first.counts) == (again.outcomes, again.counts)


def make_moves(name, move, count):
    with open_target(name) as target:
        world = World(Session(target, Scenario("moves"), steps_per_trip=32))
        world.map_arena()
        for seed in range(count):
            world.attempt(move, Dice(seed))
        world.session.settle()
    return world.session


def test_either_cpu_wins_some_races():
    counts = make_moves("host", race_moves.race, 60).counts
    assert counts["race won by CPU 0"] > 0
    assert counts["race won by CPU 1"] > 0


def test_races_find_a_lock_that_is_let_go_between_check_and_commit(tmp_path):
    check = "return frames_repeat(frames) ?"
    gap = "void platform_lock(void), platform_unlock(void); platform_unlock(); platform_lock();"
    name = faulty.host_with(tmp_path, "building.c", check, gap + check)
    with pytest.raises(Mismatch, match=r"step \d+: Race"):
        make_moves(name, race_moves.race, 2000)


def test_a_large_batch_finds_a_limit_that_is_one_too_low(tmp_path):
    name = faulty.host_with(
        tmp_path, "mapping.c", "pages > MB_BATCH_PAGES", "pages >= MB_BATCH_PAGES"
    )

    def fill_pools():
        with open_target(name) as target:
            for seed in range(20):
                world = World(Session(target, Scenario("large")))
                world.map_arena()
                with pytest.raises(Spent):
                    large_moves.fill_the_pool(world, Dice(seed))

    with pytest.raises(Mismatch, match=f"rax: .* target {Status.BAD_COUNT:#x}"):
        fill_pools()


REMOVED = {
    "a page that is named twice": (
        "building.c",
        "return frames_repeat(frames) ? MB_STATUS_PAGE_REPEATED : MB_STATUS_OK;",
        "return MB_STATUS_OK;",
    ),
    "code that is not measured": (
        "mapping.c",
        "if (memcmp(node, miee->config.code_root, sizeof(node)) != 0)",
        "if (0)",
    ),
}


@pytest.mark.parametrize("check", REMOVED)
def test_a_removed_check_is_found_and_shrunk_to_a_scenario(tmp_path, check):
    name = faulty.host_with(tmp_path, *REMOVED[check])
    campaign = Campaign(1, most_steps=20_000)
    with open_target(name) as target:
        campaign.run(target)
    assert campaign.mismatch
    shortest = shrink(campaign.mismatch, seconds=500)
    assert len(shortest.scenario.steps) <= min(16, len(campaign.mismatch.scenario.steps))

    assert "SCENARIO=" in shortest.with_replay(tmp_path)
    (file,) = tmp_path.glob("*.json")
    with open_target(name) as target, pytest.raises(Mismatch):
        play(target, load(file))
    with open_target("host") as sound:
        play(sound, load(file))


def test_the_command_ends_with_the_steps_run():
    done = fuzz("host", "--steps", "50", "--seed", "7")
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"host: no mismatch in \d+ steps, .*SEED=7\)", done.stdout.split("\n")[0])


def test_an_unknown_target_gets_one_line():
    done = fuzz("hots")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "no target is named 'hots'" in done.stderr
