import contextlib
import os
import pickle

import lz4.frame
import numpy as np
import pytest
from helpers import ckplus, load, weights_of, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from fer_jax import faces
from fer_jax.data import images
from fer_jax.errors import UserError
from fer_jax.faces import geometry, mtcnn_weights
from fer_jax.faces.geometry import TEMPLATE


@pytest.fixture(scope="module")
def detect(request):
    return faces.detector(request.param, weights_of(request.param))


def test_whole_photos_are_not_taken_for_crops(real_data, tmp_path):
    for kind, folder in {"photos": "lfw_photos", "crops": "lfw"}.items():
        for number, path in enumerate(sorted((real_data / folder).glob("*/*.jpg"))[:20]):
            write(tmp_path / kind / ("sad", "happy")[number % 2] / f"{number}.jpg", path.read_bytes())
    with pytest.raises(UserError, match=r"happy/\d+\.jpg and most others look like whole photos. Set data.faces="):
        load(tmp_path / "photos")
    assert len(load(tmp_path / "crops")) == len(load(tmp_path / "photos", faces="crops")) == 20


@pytest.mark.parametrize(("widths", "refused"), [([49, 49, 90], True), ([49, 51, 90], False), ([49, 0, 0], False)])
def test_most_faces_must_be_small_for_a_set_to_be_photos(tmp_path, monkeypatch, widths, refused):
    for number, width in enumerate(widths):
        (tmp_path / str(number)).mkdir()
        Image.new("L", (100, 80), width).save(tmp_path / str(number) / "1.png")
    monkeypatch.setattr(faces, "detector", lambda *_, **__: lambda im: [faces.Face((0, 0, im.getpixel((0, 0)), 9))])
    load(tmp_path, faces="crops")
    with pytest.raises(UserError, match="whole photos") if refused else contextlib.nullcontext():
        assert len(load(tmp_path)) == 3


def test_similarity_is_the_least_squares_one():
    source = np.random.default_rng(0).uniform(0, 100, (5, 2))
    rows = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b = geometry.similarity(source, TEMPLATE)
    np.testing.assert_allclose([a.real, a.imag, b.real, b.imag], np.linalg.lstsq(rows, TEMPLATE.ravel())[0])


@given(st.floats(-1.5, 1.5), st.floats(1, 4), st.sampled_from([56, 112]))
def test_alignment_puts_the_points_on_the_template(angle, scale, size):
    points = ((TEMPLATE - 56) @ (1, 1j) * scale * np.exp(1j * angle) + 300 + 250j).view(float).reshape(5, 2).round()
    photo = Image.new("L", (600, 500))
    for x, y in points:
        ImageDraw.Draw(photo).circle((x, y), round(4 * scale), 255)
    aligned, grid = np.float64(faces.align(photo, points, size)), np.mgrid[:size, :size][::-1].transpose(1, 2, 0)
    for target in (TEMPLATE + 0.5) * size / 112 - 0.5:
        mass = aligned * (np.linalg.norm(grid - target, axis=-1) < size / 12)
        np.testing.assert_allclose((grid * mass[..., None]).sum((0, 1)) / mass.sum(), target, atol=0.6)


def test_suppression():
    boxes = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [2, 2, 5, 5], [20, 20, 30, 30]], float)
    scores = np.array([0.8, 0.9, 0.7, 0.1])
    assert geometry.suppress(boxes, scores, 0.5).tolist() == [1, 2, 3]
    assert geometry.suppress(boxes, scores, 0.5, of_smaller=True).tolist() == [1, 3]


@pytest.mark.parametrize("every", [pytest.param(1, marks=pytest.mark.slow), 5])
@pytest.mark.parametrize("detect", ["yunet", "mtcnn"], indirect=True)
def test_central_faces_and_landmarks_on_lfw(detect, every, real_data):
    errors, lines = [], (real_data / "lfw_photos/landmarks.txt").read_text().splitlines()[::every]
    for name, *values in map(str.split, lines):
        photo, expected = images.decode(real_data / "lfw_photos" / name), np.float64(values).reshape(5, 2)
        face = faces.central(detect(photo), photo)
        if (
            face
            and (abs(expected[2] - np.add(face.box[:2], np.divide(face.box[2:], 2))) < np.divide(face.box[2:], 2)).all()
        ):
            errors.append(
                np.linalg.norm(face.landmarks - expected, axis=1).mean() / np.linalg.norm(expected[0] - expected[1])
            )
    print(f"found {len(errors)} of {len(lines)}, with a mean error of {np.mean(errors):.1%} of the eye distance")
    assert len(errors) >= 0.99 * len(lines)
    assert np.mean(errors) < 0.08


@pytest.mark.parametrize("detect", faces.DETECTORS, indirect=True)
def test_counts_faces_at_any_size(detect, real_data):
    astronaut, pilots = (images.decode(real_data / "faces" / name) for name in ("astronaut.png", "pilots.jpg"))
    assert (len(detect(astronaut)), len(detect(pilots))) == (1, 3)
    close_up = astronaut.crop((128, 20, 328, 220)).resize((2000, 2000))
    x, y, width, height = faces.central(detect(close_up), close_up).box
    np.testing.assert_allclose([x + width / 2, y + height / 2, width], [970, 950, 930], atol=170)


@pytest.mark.parametrize("detect", faces.DETECTORS, indirect=True)
@pytest.mark.parametrize("size", [(1, 1), (5, 400), (100, 100)])
def test_a_blank_image_has_no_face(detect, size):
    assert detect(Image.new("L", size)) == []


@pytest.mark.parametrize("detect", ["mtcnn"], indirect=True)
def test_mtcnn_compiles_once_for_all_sizes(detect):
    for side in (40, 130, 333):
        detect(Image.effect_noise((side, side + 17), 60))
    assert [net.apply._cache_size() for net in (detect.pnet, detect.rnet, detect.onet)] == [1, 1, 1]


def test_weight_files_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match=r"it names \w+\.mkdir"):
        mtcnn_weights.read(write(tmp_path / "pnet.lz4", lz4.frame.compress(pickle.dumps([Trap()]))))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", faces.DETECTORS)
def test_wrong_weights_are_a_clear_error(name, tmp_path):
    path = write(tmp_path / "pnet.lz4", "version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match=r"pnet\.lz4: not a"):
        faces.detector(name, str(tmp_path if name == "mtcnn" else path))


@pytest.mark.parametrize("name", faces.DETECTORS)
def test_photo_sets_are_cropped_and_a_miss_is_kept_and_counted(name, real_data, tmp_path):
    astronaut = images.decode(real_data / "faces/astronaut.png")

    def picture(path, subject, *_):
        path.parent.mkdir(parents=True, exist_ok=True)
        (astronaut if subject == 1 else Image.new("L", (64, 48), 90)).save(path)

    found = load(ckplus(tmp_path, 2, 1, (5,), picture), 112, detector=name, detector_path=weights_of(name))
    assert (len(found), found.facts()["no_face"], found.facts()["detector"]) == (2, 1, name)
    face, miss = found.read(np.arange(2))
    assert (miss == 90).all()
    again = faces.detector("yunet", weights_of("yunet"))(Image.fromarray(face))
    np.testing.assert_allclose(again[0].landmarks, TEMPLATE, atol=12 if name == "haar" else 7)


def test_lfws_250_px_photos_are_aligned_unasked(real_data):
    found = load(real_data / "lfw_photos", 112, detector_path=weights_of("yunet"))
    assert (len(found), found.facts()["detector"], found.facts()["no_face"]) == (200, "yunet", 0)
    published = np.stack([images.decode(real_data / "lfw" / row.name).convert("RGB") for row in found.rows])
    assert np.corrcoef(found.read(np.arange(200)).ravel(), published.ravel())[0, 1] > 0.85


def test_preparation_stops_if_the_detector_cannot_be_had(command, tmp_path):
    ckplus(tmp_path / "ck", 1)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = command("prepare", "ck", "--output=out", status=1, **offline)
    assert "huggingface.co/opencv/face_detection_yunet" in done.stderr and "data.detector_path" in done.stderr
    assert not (tmp_path / "out").exists()
