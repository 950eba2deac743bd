"""`fer-jax predict` and `load_model(...).predict`. Where no real face is needed, white squares stand in."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import av
import cv2
import numpy as np
import pytest
from helpers import in_process, save_face, save_video, table, weights_of, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import fer_jax
from fer_jax import faces
from fer_jax.errors import UserError
from fer_jax.inference import table as tables
from fer_jax.inference.predictor import Prediction
from fer_jax.inference.tracking import Tracker

CLASSES = ["anger", "contempt", "disgust", "fear", "happiness", "neutral", "sadness", "surprise"]


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def squares(monkeypatch):
    """A detector of white squares, which lists the pictures that it has seen."""
    seen = []

    def detect(image):
        seen.append(image)
        boxes = cv2.connectedComponentsWithStats((np.asarray(image.convert("L")) > 128).astype(np.uint8))[2][1:, :4]
        return [faces.Face(tuple(box)) for box in boxes.tolist()]

    monkeypatch.setattr(faces, "yunet_at_hand", lambda: True)
    monkeypatch.setattr(faces, "detector", lambda *_: detect)
    return seen


def scene(*corners, size=(160, 96)):
    image = Image.new("RGB", size)
    for x, y, side in corners:
        ImageDraw.Draw(image).rectangle((x, y, x + side - 1, y + side - 1), "white")
    return image


def predicted(tmp_path, *words):
    in_process("predict", *words, "--output", "out.csv")
    return table(tmp_path / "out.csv")


def box(row):
    return [int(row[key]) for key in ("x", "y", "width", "height")]


def scores(row):
    return [float(row[name]) for name in CLASSES]


def test_every_input_gets_a_row_and_names_stay_text(tmp_path, squares):
    (tmp_path / "in/empty").mkdir(parents=True)
    scene((100, 10, 30), (10, 20, 40)).save("=1+1.png")
    scene().save("in/10 笑,\n.PNG")
    write(tmp_path / "in/2.jpg", "<html>")
    write(tmp_path / "in/3.mp4", "<html>")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    write(tmp_path / "in/notes.txt", "not an input")
    with pytest.raises(UserError, match="4 of the inputs could not be read"):
        predicted(tmp_path, "=1+1.png", "in", "missing.jpg", "in/empty", "=1+1.png")
    rows = table(tmp_path / "out.csv")
    assert list(rows[0]) == [
        *["source", "frame", "time", "face", "status", "x", "y", "width", "height", "label"],
        *CLASSES,
        "detector",
        "error",
    ]
    assert [(row["source"], row["status"], row["face"]) for row in rows] == [
        ("'=1+1.png", "ok", "0"),
        ("'=1+1.png", "ok", "1"),
        ("in/2.jpg", "unreadable", ""),
        ("in/3.mp4", "unreadable", ""),
        ("in/10 笑,\n.PNG", "no_face", ""),
        ("missing.jpg", "unreadable", ""),
        ("in/empty", "unreadable", ""),
    ]
    assert [box(row) for row in rows[:2]] == [[10, 20, 40, 40], [100, 10, 30, 30]]
    assert sum(scores(rows[0])) == pytest.approx(1, abs=1e-5)
    assert {row[name] for row in rows[2:] for name in ("label", "x", *CLASSES)} == {""}
    assert sorted(os.listdir()) == ["=1+1.png", "in", "out.csv"]
    assert [box(row) for row in predicted(tmp_path, "=1+1.png", "--largest")] == [[10, 20, 40, 40]]


def test_the_three_forms_agree(tmp_path, squares, capsys):
    scene((10, 20, 40)).save("a.png")
    (row,) = predicted(tmp_path, "a.png")
    in_process("predict", "a.png", "--format=jsonl")
    line = json.loads(capsys.readouterr().out)
    assert line["probabilities"] == dict(zip(CLASSES, scores(row), strict=True)) and line["time"] is None
    in_process("predict", "a.png")
    assert capsys.readouterr().out.split()[8:11] == ["a.png", "0", row["label"]]


def test_cropped_skips_detection_and_a_small_miss_names_it(tmp_path, squares, caplog):
    Image.new("L", (48, 48)).save("black.png")
    assert predicted(tmp_path, "black.png", "--cropped")[0]["status"] == "ok" and not squares
    assert predicted(tmp_path, "black.png")[0]["status"] == "no_face" and "--cropped" in caplog.text


def test_prediction_and_evaluation_share_their_preprocessing(tmp_path):
    for person, name in enumerate(("anger", "happiness", "neutral")):
        save_face(tmp_path / "set" / name / "0.png", person, name, size=70)
    in_process("evaluate", "set", "--output", "scored")
    evaluated = [scores(row) for row in table(tmp_path / "scored/predictions.csv")]
    np.testing.assert_allclose([scores(row) for row in predicted(tmp_path, "set", "--cropped")], evaluated, atol=1e-4)


@pytest.mark.parametrize(
    "flags",
    [
        ["--output", "a.csv"],
        ["--output", "link.csv"],
        ["--output", "b.png"],
        ["--output", "x.csv", "--summary", "x.csv"],
        ["a.labelled.png", "--annotate", "."],
    ],
)
def test_an_output_never_replaces_an_input(tmp_path, flags):
    for name in ("a.png", "b.png", "a.labelled.png", "a.csv"):
        scene().save(name, "PNG")
    os.link("a.png", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match="would be replaced|must end in"):  # noqa: RUF043
        in_process("predict", "--cropped", "a.png", "a.csv", *flags)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_video_keeps_its_times_and_its_faces_their_numbers(tmp_path, squares):
    times = [0, 40, 500, 520, 1300, 1310]
    right, left = [(110 - 4 * i, 30, 30) for i in range(6)], (10, 10, 40)
    frames = [[right[0]], [right[1], left], [], [left], [left, right[4]], [right[5]]]
    save_video(tmp_path / "v.mkv", [scene(*corners) for corners in frames], times)
    rows = predicted(tmp_path, "v.mkv", "--summary", "summary.csv", "--annotate", "drawn")
    assert [(row["frame"], row["time"], row["face"]) for row in rows] == [
        ("0", "0.0", "0"), ("1", "0.04", "1"), ("1", "0.04", "0"), ("2", "0.5", ""), ("3", "0.52", "1"),
        ("4", "1.3", "1"), ("4", "1.3", "0"), ("5", "1.31", "0"),
    ]  # fmt: skip
    summary = table(tmp_path / "summary.csv")
    assert [(row["face"], row["frames"], row["last_time"]) for row in summary] == [
        ("0", "4", "1.31"),
        ("1", "3", "1.3"),
    ]
    np.testing.assert_allclose(scores(summary[1]), np.mean([scores(r) for r in rows if r["face"] == "1"], 0), atol=1e-6)
    with av.open("drawn/v.mkv.labelled.mp4") as file:
        drawn = list(file.decode(video=0))
    assert [round(1000 * frame.time) for frame in drawn] == times
    coloured = [np.ptp(frame.to_ndarray(format="rgb24"), axis=-1).max() > 30 for frame in drawn]
    assert coloured[:3] == [True, True, False] and (tmp_path / "drawn/v.mkv.timeline.png").exists()
    assert sorted({row["frame"] for row in predicted(tmp_path, "v.mkv", "--fps=2")}) == ["0", "2", "4"]


@pytest.mark.parametrize(("rotation", "pixel_shape"), [(90, 1), (-90, 1), (180, 1), (0, 2)])
def test_boxes_are_in_displayed_coordinates(tmp_path, squares, rotation, pixel_shape):
    stored = scene((20, 10, 40)).rotate(-rotation, expand=True)
    stored = stored.resize((stored.width // pixel_shape, stored.height))
    save_video(tmp_path / "v.mp4", [stored], rotation=rotation, pixel_shape=pixel_shape)
    assert box(predicted(tmp_path, "v.mp4")[0]) == [20, 10, 40, 40]


def test_a_video_opens_whatever_its_name_and_title(tmp_path):
    whole = save_video(tmp_path / "v.mkv", [Image.new("RGB", (64, 64))] * 3).read_bytes()
    assert b"a title" in whole
    write(tmp_path / "pipe:100%d.mkv", whole.replace(b"a title", "à títlé".encode("latin-1")))
    assert [row["status"] for row in predicted(tmp_path, "pipe:100%d.mkv", "--cropped")] == ["ok"] * 3


def test_a_video_that_is_cut_short_keeps_its_rows_and_says_so(tmp_path):
    noise = [Image.effect_noise((64, 64), 50).convert("RGB") for _ in range(60)]
    whole = save_video(tmp_path / "v.mkv", noise).read_bytes()
    write(tmp_path / "v.mkv", whole[: len(whole) // 2])
    with pytest.raises(UserError, match="could not be read"):
        predicted(tmp_path, "v.mkv", "--cropped")
    *good, last = table(tmp_path / "out.csv")
    assert 20 < len(good) < 40 and {row["status"] for row in good} == {"ok"} and "cut short" in last["error"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_interrupted_batch_goes_on_to_the_same_files(tmp_path, squares, monkeypatch, name):
    scene((10, 10, 40)).save("=a.png")
    save_video(tmp_path / "v.mp4", [scene((100, 30, 30), *[(10, 10, 40)] * (i > 1)) for i in range(12)])
    words = "predict", "=a.png", "v.mp4", "--output", name, "--summary", "summary.csv", "--annotate", "drawn"
    in_process(*words)
    whole = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    shutil.rmtree("drawn")
    add, calls = tables.Table.add, itertools.count()

    def torn(self, rows):
        if next(calls) == 7:
            self.file.write(self.form.text(rows)[:-20])
            raise KeyboardInterrupt
        add(self, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables.Table, "add", torn)
        in_process(*words)
    with pytest.raises(UserError, match="unfinished, and was begun with other"):
        in_process(*words, "--largest")
    squares.clear()
    in_process(*words)
    assert len(squares) == 6
    again = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert again.keys() == whole.keys()
    for text in (name, "summary.csv"):
        ours, theirs = (re.split(rb"(\d\.\d+|\de-\d+)", files[tmp_path / text]) for files in (again, whole))
        assert ours[::2] == theirs[::2]
        np.testing.assert_allclose(*(list(map(float, parts[1::2])) for parts in (ours, theirs)), atol=1e-4)
    with av.open("drawn/v.labelled.mp4") as file:
        assert len(list(file.decode(video=0))) == 12


@given(st.text(min_size=1).filter(lambda text: "\0" not in text), st.sampled_from([tables.Csv, tables.JsonLines]))
def test_a_table_reads_back_what_it_wrote(name, kind):
    form, found = kind(("-x", "face")), Prediction((1, 2, 3, 4), "-x", {"-x": 0.75, "face": 0.25})
    rows = [tables.Row(name, 3, 0.5, 1, "ok", found, "haar"), tables.Row(name, 4, None, None, "no_face", None, "haar")]
    lines = re.findall("[^\n]*\n", form.header + form.text(rows))
    assert [row._replace(source=name) for row in form.read(lines)] == rows


def test_a_face_that_stays_away_gets_a_new_number():
    tracker, here, there = Tracker(), (0, 0, 40, 40), (200, 0, 40, 40)
    steps = [([here], 0), ([there], 1), ([there, here], 1.9), ([there], 3), ([here, there], 4), ([there], 60)]
    assert [tracker.number(*step) for step in steps] == [[0], [1], [1, 0], [1], [2, 1], [1]]


def test_bad_arrays_and_files_in_python(tmp_path):
    model = fer_jax.load_model()
    with pytest.raises(UserError, match="expected uint8 RGB"):
        model.predict(np.zeros((48, 48, 3)), cropped=True)
    with pytest.raises(UserError, match=r"gone\.jpg: No such file"):
        model.predict("gone.jpg", cropped=True)


def test_the_camera_has_a_live_view_and_a_signal_finishes_its_files(tmp_path):
    save_video(tmp_path / "v.mp4", [scene((10, 10, 40))] * 1500)
    flags = ["--cropped", "--output=out.csv", "--summary=summary.csv", "--annotate=drawn"]
    words = [sys.executable, "-m", "fer_jax", "predict", "camera:v.mp4", *flags]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        address = next(match[0] for line in process.stderr if (match := re.search(r"http://127\.0\.0\.1:\S+", line)))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"<img" in opener.open(address).read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            opener.open(address.rsplit("/", 2)[0] + "/stream")
        with opener.open(address + "stream") as stream:
            for _ in range(2):
                length = int([stream.readline() for _ in range(4)][2].split()[1])
                assert cv2.imdecode(np.frombuffer(stream.read(length + 2), np.uint8), 1).shape == (96, 160, 3)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read() and process.wait() == 0
    rows = table(tmp_path / "out.csv")
    assert 2 <= len(rows) < 1500 and table(tmp_path / "summary.csv")[0]["frames"] == str(len(rows))
    assert (tmp_path / "drawn/camera.labelled.mp4").exists()
    with pytest.raises(UserError, match="cannot be made again"):
        in_process("predict", "camera:v.mp4", *flags)
    with pytest.raises(UserError, match="cannot open the camera"):
        in_process("predict", "camera:gone", "--cropped", "--output=other.csv")
    assert not (tmp_path / "other.csv").exists()


def test_a_silent_hub_means_the_haar_cascade(command, tmp_path):
    scene().save("a.png")
    scene().save("b.png")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        done = command("predict", "a.png", "b.png", "--output=out.csv", **hub, NO_PROXY="127.0.0.1")
    assert done.stderr.count("Haar") == 1 and [row["detector"] for row in table(tmp_path / "out.csv")] == ["haar"] * 2


@pytest.mark.parametrize("name", ["yunet", "haar"])
def test_real_photos_and_video(real_data, tmp_path, name):
    flags, folder = (f"--detector={name}", f"--detector-path={weights_of(name)}"), real_data / "faces"
    astronaut, *rest = predicted(tmp_path, folder, *flags)
    assert astronaut["label"] == "happiness" and astronaut["detector"] == name
    assert [row["face"] for row in rest] == ["0", "1", "2", *"0" * 51]
    assert rest[0]["label"] == "happiness" and float(rest[-1]["time"]) == pytest.approx(50 / 30, abs=0.001)

    model = fer_jax.load_model(detector=name, detector_path=weights_of(name))
    photo, turned = Image.open(folder / "astronaut.png").convert("RGB"), Image.Exif()
    turned[0x0112] = 6
    photo.rotate(90, expand=True).save("turned.png", exif=turned)
    for picture in (folder / "astronaut.png", photo, np.array(photo), "turned.png", Image.open("turned.png")):
        (found,) = model.predict(picture)
        assert list(found.box) == box(astronaut)
        np.testing.assert_allclose(list(found.probabilities.values()), scores(astronaut), atol=1e-4)
    for variation in (photo.convert("L"), photo.resize((3000, 3000)), photo.resize((200, 200)), photo.rotate(8)):
        assert [found.label for found in model.predict(variation)] == ["happiness"]
    assert model.predict(photo.crop((0, 300, 512, 512))) == []
