import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel

from fer_jax.reports import metrics, plots
from fer_jax.reports.compare import Comparison, Finished


@given(st.integers(1, 4000), st.floats(0, 1))
def test_the_interval_is_wilsons(count, share):
    right = round(share * count)
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert metrics.wilson_interval(right, count) == pytest.approx(list(expected), abs=1e-6)


def test_figures_by_hand():
    labels, answers = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    scores = metrics.Scores(np.arange(4), labels, np.eye(3)[answers], np.array([True, False, False, False]), labels)
    found = metrics.summarize(scores, "abc")
    assert found["confusion"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert found["by_class"]["a"] == {"count": 3, "precision": 1, "recall": 2 / 3, "f1": 0.8}
    figures = [found["accuracy"], found["mean_class_recall"], found["without_duplicates"]["accuracy"]]
    assert figures == pytest.approx([3 / 4, 5 / 6, 2 / 3])
    assert found["single_view"]["accuracy"] == 1


@pytest.mark.parametrize("panels", [3, 8])
@pytest.mark.parametrize("value", [1.1e-4, -1.2e-3, 3e-7])
def test_the_widest_labels_fit_the_curves_margins(panels, value, monkeypatch):
    def boxes(figure):
        figure.draw_without_rendering()
        return figure.bbox, [axes.get_tightbbox() for axes in figure.axes]

    monkeypatch.setattr(plots, "_svg", boxes)
    line = {name: value for names in list(plots._CURVES.values())[:panels] for name in names}
    page, drawn = plots.curves([line | {"epoch": epoch} for epoch in (1, 1000)])
    assert len(drawn) == panels and all(page.contains(*box.min) and page.contains(*box.max) for box in drawn)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(drawn, 2))


def finished(strength, seed, **accuracies):
    return Finished(
        {"importance.strength": strength, "seed": seed}, {k: {"accuracy": v} for k, v in accuracies.items()}
    )


def test_the_winner_is_picked_on_validation_data():
    runs = [
        finished(10, 0, validation=0.5, test=0.99),
        finished(2, 0, validation=0.6, test=0.1),
        finished(2, 1, validation=0.8, test=0.1),
    ]
    lines = Comparison(runs).table().splitlines()
    assert lines[1].split() == ["2", "2", "70.00", "+-", "14.14", "10.00", "+-", "0.00"]
    assert lines[-1] == "Best on validation data: importance.strength=2"
    assert Comparison([finished(1, 0, test=0.5), finished(2, 0, test=0.9)]).winner is None


def test_the_paired_interval_is_the_t_tests():
    ours, theirs = np.random.default_rng(0).random((2, 3, 2000)) < [[[0.7]], [[0.6]]]
    mean, half = metrics.paired_difference(ours, theirs)
    expected = ttest_rel(ours.mean(0), theirs.mean(0)).confidence_interval()
    np.testing.assert_allclose([mean - half, mean + half], expected, atol=1e-4)


def test_gains_are_over_the_first_run_named():
    right = {2: [True, True, True, False], 1: [True, False, False, False]}
    runs = [finished(key, 0, test=np.mean(row))._replace(right={"test": np.array(row)}) for key, row in right.items()]
    assert "+50.00" in Comparison(runs).table().splitlines()[2]
    assert "-50.00" in Comparison(runs, over_first_run=True).table().splitlines()[1]


def reading(digest, key, files):
    """A run for each strength, content and path."""
    return [
        Finished(
            {"importance.strength": strength, digest: content}, {"validation": {"accuracy": 0.5}}, None, {key: path}
        )
        for strength, content, path in files
    ]


@pytest.mark.parametrize(
    ("digest", "key"),
    [
        ("inputs.teacher", "loss.teacher"),
        ("inputs.data", "data.path"),
        ("inputs.start", "model.weights"),
        ("inputs.start", "pretrain.checkpoint"),
        ("inputs.graph", "model.triples"),
    ],
)
def test_runs_from_different_files_are_not_pooled_as_seeds(digest, key):
    comparison = Comparison(reading(digest, key, [(1, None, ""), (1, "b2", "b"), (2, "b2", "b")]))
    assert comparison.keys == ["importance.strength", key]
    assert comparison.counts == {("1", '""'): 1, ("1", "b"): 1, ("2", "b"): 1}


@given(st.lists(st.tuples(st.integers(1, 2), st.sampled_from("xyz"), st.sampled_from("abc")), min_size=1, max_size=6))
def test_a_files_content_decides_the_row_wherever_it_lies(files):
    counts = Comparison(reading("inputs.data", "data.path", files)).counts
    assert sorted(counts.values()) == sorted(collections.Counter(file[:2] for file in files).values())
