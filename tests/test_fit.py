"""Papers 2 to 5 each memorise 256 real faces. These take minutes each on a CPU: `pytest -m slow`."""

import pytest
from helpers import results

import fer_jax
from fer_jax import config as configs
from fer_jax.data import text
from fer_jax.data.source import Source
from fer_jax.training.evaluate import evaluate
from fer_jax.training.run import train

PLAIN = {f"augment.{key}": 0 for key in ("rotation", "shift", "zoom", "brightness", "contrast", "sharpen", "gridmask")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "epochs", "rate"),
    [
        ("fer2013_focal", {}, 25, 1e-4),
        ("fer2013_graph", {}, 10, 3e-4),
        ("fer2013_branch", {}, 20, 3e-4),
        pytest.param("fer2013_branch", {"model.backbone": "inception_v3"}, 25, 3e-4, id="inception"),
        ("fer2013_involution", {}, 25, 0.01),
    ],
)
def test_fits_256_real_faces_and_scores_the_same_when_reloaded(name, changes, epochs, rate, real_data, tmp_path):
    rows = text.table(real_data / "fer2013/fer2013.csv", {"emotion": (), "pixels": ()})
    lines = [f"{row['emotion']},{row['pixels']}" for (_, row), _ in zip(rows, range(256), strict=False)]
    # The same rows stand as the test split, so that the run scores what it trained on.
    path = tmp_path / "faces.csv"
    path.write_text(
        "emotion,pixels,Usage\n" + "".join(f"{line},{split}\n" for split in ("train", "test") for line in lines)
    )
    config = configs.edit(configs.load(name), changes)
    keys = {
        "data.path": str(path),
        "data.validation": 0,
        "augment.flip": False,
        "input.size": config.input.crop or config.input.size,
    }
    keys |= {
        "input.crop": 0,
        "input.views": "center",
        "optimizer.schedule": "cosine",
        "optimizer.warmup": 0.05,
        "optimizer.rate": rate,
    }
    keys |= {"train.epochs": epochs, "train.steps_per_epoch": 0, "train.batch_size": 32, "train.devices": 1}
    accuracy = train(configs.edit(config, PLAIN | keys).to_dict(), tmp_path / "run")["test"]["accuracy"]
    print(f"{name}: {accuracy:.1%}")
    assert accuracy > 0.95
    reloaded = evaluate(fer_jax.load_model(tmp_path / "run"), Source(str(path)), tmp_path / "again")
    assert reloaded["test"] == results(tmp_path / "run")["test"]
