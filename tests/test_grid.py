"""The grid's labels, worked out by hand."""

import numpy as np
import pytest

from weakant.datasets import task
from weakant.datasets.grid import Grid, Pauses, choose_step, steps_until
from weakant.datasets.records import Segment, actions_of
from weakant.features.pooling import pool


def labels_of(rows, count, target="next_different", step_s=1.0, track=0):
    """The current and next actions as letters (`-` no action, `?` unknown), and the waits."""
    segments = sorted(Segment("v", *row) for row in rows)
    grid = Grid(segments, step_s, target)
    found = grid.labels(task.tracks(segments)[track], count, Pauses.usual_in(segments))
    letters = np.array([*(action.label for action in actions_of(segments)), "-", "?"])
    return "".join(letters[found.current]), "".join(letters[found.next]), found.wait_s


def test_pauses_are_no_action_and_wait_for_the_next_label():
    current, following, wait_s = labels_of([(1, 3, "a"), (4.5, 6, "b"), (6, 7, ""), (7, 8, "a")], 9)
    assert (current, following) == ("-aa-bb-a-", "abbbaaa??")
    np.testing.assert_array_equal(wait_s, [0, 2.5, 1.5, 0.5, 2, 1, 0, np.nan, np.nan])


@pytest.mark.parametrize(("target", "expected"), [("next_different", "bbab?"), ("next", "aaab?")])
def test_a_repeat_is_next_in_a_pause_but_not_while_it_is_under_way(target, expected):
    rows = [(0, 1, "a"), (1, 2, "a"), (3, 4, "a"), (4, 5, "b")]
    assert labels_of(rows, 5, target)[:2] == ("aa-ab", expected)


def test_of_overlapping_actions_the_later_is_current_until_it_ends():
    assert labels_of([(0, 5, "a"), (1, 3, "b"), (5, 6, "c")], 6)[:2] == ("abbaac", "bcccc?")


def test_each_subject_has_labels_of_its_own():
    rows = [(0, 2, "a", "ann"), (2, 4, "b", "ann"), (1, 3, "c", "bo"), (3, 4, "a", "bo")]
    assert labels_of(rows, 4)[:2] == ("aabb", "bb??")
    assert labels_of(rows, 4, track=1)[:2] == ("-cca", "caa?")


def test_stretches_that_were_never_annotated_are_unknown():
    rows = [(start + n, start + n + 1, "ab"[n % 2]) for start in (10, 60) for n in range(10)]
    current, following, _ = labels_of(rows, 80)
    assert current == "?" * 10 + "ab" * 5 + "?" * 40 + "ab" * 5 + "?" * 10
    assert following == "?" * 10 + "babababab?" + "?" * 40 + "babababab?" + "?" * 10


def test_long_pauses_are_no_action_where_they_are_usual_or_marked():
    rows = [(40 * n + 39, 40 * n + 40, "ab"[n % 2]) for n in range(4)]
    assert labels_of(rows, 170)[0] == ("-" * 39 + "a" + "-" * 39 + "b") * 2 + "-" * 10
    assert labels_of([(0, 1, "a"), (1, 99, ""), (99, 100, "b")], 100)[0] == "a" + "-" * 98 + "b"


def test_rounding_errors_move_no_boundary():
    assert labels_of([(0, 0.3, "a"), (0.3, 0.7, "b"), (0.7, 0.8, "a")], 8, step_s=0.1)[0] == "aaabbbba"
    assert [steps_until(time_s, 0.1) for time_s in (0.09, 0.3, 0.7)] == [0, 3, 7]


@pytest.mark.parametrize(("length_s", "step_s"), [(0.05, 0.1), (0.4, 0.2), (0.7, 0.25), (1.9, 0.5), (30, 1)])
def test_the_step_follows_the_lengths_of_the_actions(length_s, step_s):
    assert choose_step([Segment("v", 1, 1 + length_s, "a"), Segment("v", 50, 999, "")]) == step_s


def test_pooling_keeps_spread_and_direction():
    np.testing.assert_array_equal(pool(np.array([[1, 8], [3, 4]], np.float16)), [2, 6, 1, 2, 2, -4])
    np.testing.assert_array_equal(pool(np.array([[5.0]])), [5, 0, 0])
