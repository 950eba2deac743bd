"""What papers 2 to 5 add to a run, from end to end on a tiny network."""

import csv

import pytest
from helpers import ALONE, MOBILE, class_folders, metrics, pixel_row, results, run, write

import fer_jax


def test_the_gate_lists_wrong_labels(tmp_path):
    class_folders(tmp_path / "set/train", count=30)
    class_folders(tmp_path / "set/test", first=40)
    (tmp_path / "set/train/anger/7.png").rename(tmp_path / "set/train/happiness/wrong.png")
    keys = {
        "loss__name": "gated_focal",
        "loss__threshold": 0.55,
        "loss__gamma": 0,
        "loss__alpha": 1,
        "train__epochs": 15,
    }
    done = run(tmp_path / "run", data__path=tmp_path / "set", **keys, **ALONE, **MOBILE)
    suspects = [row["image"] for row in csv.DictReader((done / "suspected_labels.csv").open())]
    assert "train/happiness/wrong.png" in suspects and len(suspects) <= 3
    assert metrics(done)[-1]["dropped_by_class"]["happiness"] > 0
    assert "train/happiness/wrong.png" in (done / "report.html").read_text()


def test_the_graph_task_learns_a_users_triples_and_the_model_keeps_them(tmp_path):
    triples = write(tmp_path / "graph.csv", "happy,shows,teeth\nsad,shows,tears\nteeth,are in,mouth\n")
    keys = {"model__head": "graph", "model__triples": triples, "optimizer__name": "adam", "optimizer__rate": 0.005}
    done = run(tmp_path / "run", train__epochs=12, **keys, **ALONE)
    assert metrics(done)[-1]["graph_loss"] < -0.7
    triples.unlink()
    assert ("happiness", "shows", "teeth") in fer_jax.load_model(done).blueprint.architecture.triples


@pytest.mark.parametrize(
    "model", [{}, pytest.param({"model__branch": "full", "model__branch_blocks": "1"}, marks=pytest.mark.slow)]
)
def test_an_expression_set_can_be_stage_1_and_its_images_count_as_seen(tmp_path, model):
    first = {"pretrain__data__path": "drawn:expressions:4", "pretrain__loss__name": "cross_entropy"}
    keys = {"input__crop": 20, "input__views": "ten", **model}
    found = results(run(tmp_path / "run", data__folds=2, importance__strength=0, **first, **keys))["test"]
    # Stage 1 trained on three of the five people.
    assert (found["count"], found["without_duplicates"]["count"], found["single_view"]["count"]) == (70, 28, 70)


def test_vote_shares_are_what_training_aims_at(tmp_path):
    write(
        tmp_path / "set/fer2013.csv",
        "emotion,pixels,Usage\n" + "".join(f"0,{pixel_row(i)},Training\n" for i in range(2)),
    )
    header = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n"
    write(tmp_path / "set/fer2013new.csv", header + "Training,a,7,3,0,0,0,0,0,0,0,0\nTraining,b,3,7,0,0,0,0,0,0,0,0\n")
    keys = {"data__ferplus_rule": "distribution", "data__test": 0, "train__steps_per_epoch": 30}
    done = run(tmp_path / "run", data__path=tmp_path / "set", **keys, **ALONE)
    entropy_of_the_shares = 0.611
    assert metrics(done)[-1]["loss"] == pytest.approx(entropy_of_the_shares, abs=0.02)
