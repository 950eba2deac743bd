"""Videos as phones, cameras and recorders really write them."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import save_video, write
from PIL import Image, ImageOps

from fer_jax.inference.frames import frames
from fer_jax.inference.inputs import Input, expand


def noise(count):
    """Frames that a codec cannot shrink, so that a share of the bytes is that share of the time."""
    return [Image.fromarray(pixels) for pixels in np.random.default_rng(0).integers(0, 256, (count, 32, 48, 3), "u1")]


def read(path):
    """The times, the pictures, and the error that ends them, if any."""
    times, pictures = [], []
    for frame in frames(Input(str(path))):
        try:
            pictures.append(frame.load())
        except ValueError as error:
            return times, pictures, str(error)
        times.append(frame.time)
    return times, pictures, ""


def record(target, codec, count, kind=None, first=0, sound=0, cover=False, **options):
    """`count` frames at 25 a second from frame `first`, with `sound` seconds of silence."""
    with av.open(target, "w", kind) as file:
        tracks = [(noise(1), file.add_stream("mjpeg", 25, pix_fmt="yuvj420p"))] if cover else []
        tracks.append((noise(count), file.add_stream(codec, 25, options)))
        audio = sound and file.add_stream("mp2", 32_000, layout="mono")
        for _, stream in tracks:
            stream.cctx.width, stream.cctx.height = 48, 32
        for pictures, stream in tracks:
            for number, picture in enumerate(pictures, first):
                frame = av.VideoFrame.from_image(picture)
                frame.pts = number
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000 * sound), "i2"), layout="mono")
            silence.sample_rate, silence.pts = 32_000, 0
            file.mux(audio.encode(silence) + audio.encode())
    return target


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize("mirror", [False, True])
def test_a_turned_and_mirrored_video_is_read_as_it_is_shown(tmp_path, rotation, mirror):
    stored = Image.new("RGB", (48, 32))
    stored.paste("white", (0, 0, 16, 8))
    shown = stored.rotate(rotation, expand=True)
    (picture,) = read(save_video(tmp_path / "v.mp4", [stored], rotation=rotation, mirror=mirror))[1]
    np.testing.assert_allclose(np.asarray(picture, int), ImageOps.mirror(shown) if mirror else shown, atol=20)


def test_a_cover_picture_is_not_the_video(tmp_path):
    times, _, error = read(record(tmp_path / "v.mkv", "libx264", 10, cover=True))
    assert times == pytest.approx(np.arange(10) / 25) and not error


def test_an_animated_webp_is_a_video_and_a_still_one_is_not(tmp_path):
    first, *rest = noise(3)
    first.save(tmp_path / "moving.webp", append_images=rest, save_all=True, duration=[100, 300, 100])
    first.save(tmp_path / "still.webp")
    assert read(tmp_path / "moving.webp")[0] == pytest.approx([0, 0.1, 0.4])
    assert read(tmp_path / "still.webp")[0] == [None]


def test_a_folder_yields_transport_and_raw_streams_and_counts_what_it_leaves_out(tmp_path, caplog):
    caplog.set_level("INFO", "fer_jax")
    for name in ("1.DNG", "2.dng", "notes.txt", ".DS_Store"):
        write(tmp_path / name, "x")
    record(tmp_path / "a.TS", "libx264", 5, "mpegts")
    record(tmp_path / "b.h264", "libx264", 5)
    record(tmp_path / "c.vob", "mpeg2video", 5)
    assert [len(read(item.path)[0]) for item in expand([str(tmp_path)])] == [5, 5, 5]
    assert "left out 3 files" in caplog.text and "2 .dng, 1 .txt" in caplog.text


def test_times_never_go_back(tmp_path):
    part = record(tmp_path / "part.ts", "libx264", 30).read_bytes()
    assert read(write(tmp_path / "joined.ts", part + part))[0] == pytest.approx(np.arange(60) / 25)
    reordered = record(tmp_path / "v.avi", "libx264", 30, **{"x264-params": "bframes=3:b-adapt=0:scenecut=0"})
    times = read(reordered)[0]
    assert len(times) == 30 and times == sorted(times) and times[-1] == pytest.approx(29 / 25, abs=0.13)


def test_whole_files_are_not_called_cut_short(tmp_path):
    with (tmp_path / "piped.avi").open("wb") as file:
        record(SimpleNamespace(write=file.write), "mpeg4", 25, "avi")
    record(tmp_path / "long_sound.wmv", "wmv2", 25, sound=3)
    record(tmp_path / "late_picture.wmv", "wmv2", 25, first=50, sound=3)
    for path in tmp_path.iterdir():
        times, _, error = read(path)
        assert (len(times), error) == (25, ""), path.name


@pytest.mark.parametrize(("name", "codec"), [("v.avi", "mpeg4"), ("v.wmv", "wmv2"), ("v.flv", "libx264")])
def test_a_download_that_stopped_near_its_end_is_noticed(tmp_path, name, codec):
    whole = record(tmp_path / name, codec, 200).read_bytes()
    times, _, error = read(write(tmp_path / name, whole[: len(whole) * 85 // 100]))
    assert 120 < len(times) < 190 and ("cut short" in error or "damaged" in error)


def test_an_unknown_coding_is_named(tmp_path):
    whole = record(tmp_path / "v.avi", "mpeg4", 3).read_bytes()
    assert "a coding that cannot be read" in read(write(tmp_path / "v.avi", whole.replace(b"FMP4", b"ZZZZ")))[2]


def test_frames_after_damage_are_kept(tmp_path):
    path = record(tmp_path / "v.mp4", "libx264", 50, g="1")
    with av.open(path) as file:
        place = list(file.demux(video=0))[25].pos
    whole = path.read_bytes()
    times, _, error = read(write(path, whole[:place] + b"\xff" * 8 + whole[place + 8 :]))
    assert times == pytest.approx(np.delete(np.arange(50), 25) / 25) and "damaged from about 1.0 seconds" in error
