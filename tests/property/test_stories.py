"""Whatever agents, people and crashes do: `verified` is true, and nothing that a person wrote is lost.

A failure prints its story, which begins with its seed. To play it again, add the seed to `QUICK_SEEDS`.
CODA_STORIES=80 plays enough stories to reach the rare moves too.
"""

import os
import shutil
from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.property.graph_story import GraphStory
from tests.property.story import Story
from tests.support.scripted import Local

MOVES = 12
STORIES = int(os.environ.get("CODA_STORIES", "15"))
QUICK_SEEDS = (0, 2, 6)
STATES = {"verified", "a fresh clone", "stale", "blocked", "taken", "due", "ended"}
COMMON_MOVES = {"commit_from_elsewhere", "commit_in_worktree", "edit", "edit_ignored", "retry", "cancel"}
COMMON_MOVES |= {"follow_up", "edit_settings", "clean", "switch", "crash"}
THE_REST = {"failed", "skip", "verify", "restart", "tell", "commit_on_main", "a cancelled follow-up"} | {
    f"{commit} during {run}"
    for commit in ("commit_from_elsewhere", "commit_in_worktree")
    for run in ("setup", "work", "a check", "review", "compound")
}


def play(seed, tmp_path_factory, kind=Story, moves=MOVES):
    """Returns how often each state was reached, and each move made."""
    with Local(folder := tmp_path_factory.mktemp("story")) as local:
        (story := kind(local, seed)).play(moves)
    shutil.rmtree(folder)
    return story.reached


@pytest.mark.thorough
def test_a_few_stories(tmp_path_factory):
    """A change to the loop changes where a seed leads, so more are played if something wasn't reached."""
    reached = sum((play(seed, tmp_path_factory) for seed in QUICK_SEEDS), Counter())
    spare_seeds = list(range(100, 120))
    while missing := (STATES | COMMON_MOVES) - set(reached):
        assert spare_seeds, f"never reached: {missing}"
        reached += play(spare_seeds.pop(0), tmp_path_factory)


@pytest.mark.thorough
@pytest.mark.timeout(3000)
def test_stories_of_tasks_that_build_on_each_other(tmp_path_factory):
    reached, seeds = Counter(), list(range(STORIES // 3, 0, -1))
    spare_seeds = list(range(200, 220))
    while (
        missing := {"waiting", "a verified child", "a moved child", "squash_by_hand"} - set(reached)
    ) or seeds:
        assert seeds or spare_seeds, f"never reached: {missing}"
        reached += play((seeds or spare_seeds).pop(), tmp_path_factory, GraphStory, 2 * MOVES)
    print(sorted(reached.items()))


@pytest.mark.thorough
@pytest.mark.timeout(3000)
def test_many_stories(tmp_path_factory):
    reached = Counter()

    @settings(max_examples=STORIES, phases=[Phase.generate])  # a smaller seed is no simpler a story
    @given(st.uuids())
    def stories(seed):
        reached.update(play(seed.int, tmp_path_factory))

    stories()
    print(sorted(reached.items()))
    assert (STATES | COMMON_MOVES | (THE_REST if STORIES >= 80 else set())) - set(reached) == set()
