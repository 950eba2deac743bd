"""The real sets against their published counts."""

from collections import Counter

import pytest
from helpers import load

from fer_jax.data import pairs
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.data.summary import summarize
from fer_jax.framing import Framing


def test_fer2013_counts(real_data):
    summary = summarize(load(real_data / "fer2013", 48))
    order = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
    assert {name: [split["classes"][c] for c in order] for name, split in summary["splits"].items()} == {
        "train": [3995, 436, 4097, 7215, 4830, 3171, 4965],
        "validation": [467, 56, 496, 895, 653, 415, 607],
        "test": [491, 55, 528, 879, 594, 416, 626],
    }
    assert summary["duplicates"] == {"validation": {"train": 280}, "test": {"train": 288, "validation": 44}}


@pytest.mark.parametrize(
    ("votes", "rule", "counts"),
    [
        ("label.csv", "majority", [25_045, 3_191, 3_137]),
        ("fer2013new.csv", "majority", [25_060, 3_199, 3_153]),
        ("fer2013new.csv", "argmax", [28_389, 3_553, 3_546]),
        ("fer2013new.csv", "distribution", [28_389, 3_199, 3_153]),
    ],
)
def test_ferplus_counts(real_data, votes, rule, counts):
    source = Source(str(real_data / "ferplus"), ferplus_votes=votes, ferplus_rule=rule)
    found = Counter(sample.split for sample in Job(source, Framing(48)).listing.samples)
    assert found == dict(zip(("train", "validation", "test"), counts, strict=True))


def test_lfw_counts(real_data):
    faces, found = load(real_data / "lfw"), pairs.read(real_data / "lfw/pairs.txt")
    assert (len(faces), len(faces.classes)) == (13_233, 5_749)
    assert [pair.fold for pair in found] == [fold for fold in range(10) for _ in range(600)]
    assert len(set(pairs.positions(found, faces).ravel())) == 7_701
