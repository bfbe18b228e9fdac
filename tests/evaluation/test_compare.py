import json
import math

import numpy as np
import pytest
from factories import rewrite_model

import signtree
from signtree.evaluation.comparison import compute_paired_p_value


@pytest.mark.parametrize("seed", range(20))
def test_p_value_equals_mcnemar_for_single_image_tracks(seed):
    deltas = np.random.default_rng(seed).integers(-1, 2, size=30)
    count = np.abs(deltas).sum()
    minority_count = min(np.sum(deltas > 0), np.sum(deltas < 0))
    expected = min(
        1, 2 * sum(math.comb(count, k) for k in range(minority_count + 1)) / 2 ** int(count)
    )
    assert compute_paired_p_value(deltas, np.arange(30)) == pytest.approx(expected)


def test_p_value_counts_a_track_once():
    assert compute_paired_p_value(np.ones(30, int), np.zeros(30, int)) == 1
    assert compute_paired_p_value(np.ones(30, int), np.arange(30)) < 1e-8


def test_p_value_approximation_matches_exact_test():
    exact, approximate = (np.repeat([1, -1], [n + 140, n]) for n in (2429, 2431))
    assert compute_paired_p_value(approximate, np.arange(len(approximate))) == pytest.approx(
        compute_paired_p_value(exact, np.arange(len(exact))), rel=0.05
    )


def test_compare_lists_differences(toy_model, toy_data, tmp_path, command):
    swapped_classes = [{"id": name, "name": name} for name in ("1", "0", "2", "10")]
    swapped_model = rewrite_model(
        toy_model, tmp_path / "worse.signtree", {"classes": swapped_classes}
    )
    result = json.loads(command("compare", swapped_model, toy_model, toy_data, "--json").out)
    assert (result["images"], result["signs"], result["only_right"]) == (48, 24, [0, 24])
    assert result["p_value"] == pytest.approx(2 / 2**12)
    assert {
        (difference["actual"], *difference["guesses"], difference["right"])
        for difference in result["differences"]
    } == {
        ("0", "1", "0", 1),
        ("1", "0", "1", 1),
    }
    assert f"{toy_model} is better" in command("compare", swapped_model, toy_model, toy_data).out
    assert signtree.compare(toy_model, toy_model, toy_data).p_value == 1
