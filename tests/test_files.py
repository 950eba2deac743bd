"""Images and tables as people really save them, and as they get damaged."""

import contextlib
import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from helpers import class_folders, listed, load, pixel_row, recordio, save_face, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fer_jax.data import images, pairs, prepare, text, triples
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.errors import UserError
from fer_jax.framing import Framing

GREY = Image.fromarray(np.arange(0, 240, 10, np.uint8).reshape(4, 6))


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.rotate(90, expand=True).save(path, exif=exif)


def twelve_bit(path):
    """Pillow cannot write these: two values in three bytes, under a 16-bit file's edited header."""
    Image.fromarray(np.zeros(GREY.size[::-1], np.uint16)).save(path)
    bits = "".join(f"{round(value * 4095 / 255):012b}" for value in GREY.tobytes())
    header = path.read_bytes()[:-48].replace(struct.pack("<HHIH", 258, 3, 1, 16), struct.pack("<HHIH", 258, 3, 1, 12))
    write(path, header + int(bits, 2).to_bytes(36) + bytes(12))


def zero_is_white(path):
    Image.fromarray(65535 - np.asarray(GREY, np.uint16) * 257).save(path)
    write(path, path.read_bytes().replace(struct.pack("<HHIH", 262, 3, 1, 1), struct.pack("<HHIH", 262, 3, 1, 0)))


def test_negative_grey_levels_are_refused(tmp_path):
    Image.fromarray(np.asarray(GREY, np.int32) - 100).save(tmp_path / "signed.tif")
    with pytest.raises(ValueError, match="negative grey levels"):
        images.decode(tmp_path / "signed.tif")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("turned.png", turned),
        ("turned.tiff", turned),
        ("deep.png", lambda path: Image.fromarray(np.asarray(GREY, np.uint16) * 257).save(path)),
        ("deep.TIF", lambda path: Image.fromarray(np.asarray(GREY, np.uint16) * 257).save(path)),
        ("twelve.tif", twelve_bit),
        ("inverted.tif", zero_is_white),
        ("float.tiff", lambda path: Image.fromarray(np.asarray(GREY, np.float32) / 255).save(path)),
        ("palette.png", lambda path: GREY.convert("P").save(path)),
        ("alpha.png", lambda path: GREY.convert("RGBA").save(path)),
        ("grey alpha é.png", lambda path: GREY.convert("LA").save(path)),
        ("cmyk.JPEG", lambda path: GREY.convert("CMYK").save(path, quality=100)),
        ("orl.pgm", GREY.save),
    ],
)
def test_image_forms_decode_alike(tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_allclose(np.int32(images.decode(tmp_path / name).convert("L")), GREY, atol=1)


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_applied_once_beside_tags_of_the_wrong_type(tmp_path, orientation):
    def save(name, *tags):
        entries = b"".join(struct.pack("<HHIi", *tag) for tag in [(0x0112, 3, 1, orientation), *tags])
        GREY.save(tmp_path / name, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 1 + len(tags)) + entries + bytes(4))
        return tmp_path / name

    expected = np.asarray(ImageOps.exif_transpose(Image.open(save("clean.png"))))
    # A resolution as the text "7", and a unit of -1.
    odd = save("odd.png", (0x011A, 2, 2, ord("7")), (0x0128, 9, 1, -1))
    for image in (images.decode(odd), images.upright(Image.open(odd)), images.upright(images.decode(odd))):
        np.testing.assert_array_equal(image, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", images.FORMATS)
def test_any_damaged_byte_gives_an_image_or_a_cause(kind):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    GREY.save(file, kind, exif=exif)
    whole, causes = file.getvalue(), 0
    for place, value in itertools.product(range(min(len(whole), 400)), b"\0\1"):
        try:
            images.decode(whole[:place] + bytes([value]) + whole[place + 1 :])
        except (OSError, ValueError) as error:
            causes += bool(images.cause(error))
    assert causes


def test_unreadable_images_are_named_with_their_cause(tmp_path):
    whole = (class_folders(tmp_path, count=1) / "anger/0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + whole[24:29]
    damaged = {
        "cut.png": (whole[:200], "truncated"),
        "empty.jpg": (b"", "an empty file"),
        "huge.png": (whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:], "more than the limit"),
        "page.jpg": (b"<html>", "not an image"),
        "pointer.png": (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    }
    for name, (content, _) in damaged.items():
        write(tmp_path / "anger" / name, content)
    with pytest.raises(UserError) as error:
        load(tmp_path)
    for line, (name, (_, cause)) in zip(str(error.value).splitlines()[1:6], damaged.items(), strict=True):
        assert f"anger/{name}: " in line and cause in line
    faces = load(tmp_path, skip_unreadable=True)
    assert (len(faces), len(faces.facts()["unreadable"])) == (2, 5)


CLEAN = "path,label,subject\nanger/0.png,angry,NA\nhappiness/0.png,happy,007\n"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("path,label,subject", " File Name ,LABEL,Subject_ID"),
        "My faces, 2026\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", ",\n"),
        'note,subject,label,path\n"two\nlines, quoted","NA",angry,anger/0.png\n,007,happy,./happiness/0.png',
    ],
)
def test_table_forms_read_alike(tmp_path, table):
    write(class_folders(tmp_path, count=2) / "faces.csv", table)
    assert listed(load(tmp_path)) == [("all", "anger", "NA"), ("all", "happiness", "007")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN + "anger/9.png,angry,A\n", "line 4: no image at 'anger/9.png'"),
        (CLEAN + "anger/0.png,,A\n", "line 4: the label is empty"),
        (CLEAN + "anger/0.png,angry\n", "line 4: 2 columns"),
        ("path,label,split\nanger/0.png,a,holdout\n", "line 2: unknown split 'holdout'"),
        ("a,b\n1,2\n", "no header with the columns path, label"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        (CLEAN.encode() + b"anger/0.png,f\xe2ch\xe9,A\n", "line 4: not UTF-8"),
        ("emotion,pixels\n3,1 2 3\n", "line 2: 3 pixels, expected 2,304"),
        ("emotion,pixels\n\n3,256 1\n", "line 3: pixels must be whole numbers"),
        ("emotion,pixels\nbored,1\n", "line 2: unknown label 'bored'"),
        pytest.param(CLEAN + "x" * (text.LONGEST_LINE + 1), "line 4: longer than the limit", id="long"),
    ],
)
def test_bad_tables_name_file_line_and_cause(tmp_path, table, message):
    with pytest.raises(UserError, match=rf"faces\.csv.*{message}"):
        load(write(class_folders(tmp_path, count=1) / "faces.csv", table))


def test_triples_with_and_without_a_header(tmp_path):
    expected = (("happiness", "shows", "lip corner"), ("lip corner", "is in", "mouth"))
    rows = "Happy\tshows\tlip\u00a0corner\nlip corner\tis  in\tmouth\n"
    assert triples.read(write(tmp_path / "a.tsv", rows)) == expected
    assert triples.read(write(tmp_path / "b.csv", "Head;Relation;Tail\n" + rows.replace("\t", ";"))) == expected
    with pytest.raises(UserError, match="line 3: 2 columns"):
        triples.read(write(tmp_path / "c.tsv", rows + "a\tb\n"))


@given(
    st.integers(0, 10_000),
    st.integers(0, 8),
    st.binary(max_size=6) | st.sampled_from([b'"', b"\n", b",", b"-", b"e99"]),
)
def test_damage_gives_a_clear_error_or_none(tmp_path_factory, place, length, noise):
    root = tmp_path_factory.mktemp("fuzz")
    png = save_face(root / "raf/train_00001_aligned.png", size=4).read_bytes()
    pack = recordio(root / "rec", {0: struct.pack("<IfQQ", 0, 1, 0, 0) + png})
    prepared = Job(Source(str(pack)), Framing(16)).save(root / "prepared").pack.folder
    for path, read in [
        (pack, load),
        (pack.with_suffix(".idx"), lambda path: load(path.parent)),
        (write(root / "raf/list_patition_label.txt", "train_00001.jpg 5\n"), lambda path: load(path.parent)),
        (write(root / "f.csv", f"emotion,Usage,pixels\n3,Training,{pixel_row(0)}\n"), load),
        (write(root / "pairs.txt", "1 1\nA 1 2\nA 1 B 2\n"), pairs.read),
        (write(root / "triples.csv", "a,b,c\nd,e,f\n"), triples.read),
        (prepared / "set.json", lambda path: load(path.parent).facts()),
        (prepared / "index.jsonl", lambda path: load(path.parent).facts()),
    ]:
        whole = path.read_bytes()
        cut = place % min(len(whole), 120)
        assert read(path)
        write(path, whole[:cut] + noise + whole[cut + length :])
        with contextlib.suppress(UserError):
            read(path)
        write(path, whole)


def test_the_cache_is_used_until_a_file_changes(tmp_path, monkeypatch):
    first = load(class_folders(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(images, "decode", None)
        assert load(tmp_path).pack.folder == first.pack.folder
    save_face(tmp_path / "anger/0.png", person=99)
    assert load(tmp_path).digest != first.digest
    assert not first.pack.folder.exists()


def test_preparing_resumes_and_the_result_reads_like_its_source(tmp_path, monkeypatch):
    source, decoded, decode = Source(str(class_folders(tmp_path / "set", count=20)), faces="crops"), [], images.decode

    def counting(path):
        decoded.append(path)
        if len(decoded) == 25:
            raise KeyboardInterrupt
        return decode(path)

    monkeypatch.setattr(prepare, "_CHUNK", 4)
    monkeypatch.setattr(prepare, "_THREADS", 1)
    monkeypatch.setattr(images, "decode", counting)
    with pytest.raises(KeyboardInterrupt):
        Job(source, Framing(16)).save(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with next(tmp_path.glob(".out.partial/*/faces.u8")).open("ab") as file:
        file.write(b"half an image")
    prepared = Job(source, Framing(16)).save(tmp_path / "out")
    assert len(decoded) == 41
    assert prepared.digest == load(source.path).digest == load(tmp_path / "out").digest
    assert load(tmp_path / "out", size=8).read(np.arange(40)).shape == (40, 8, 8, 3)
    with pytest.raises(UserError, match="already holds something else"):
        Job(source, Framing(32)).save(tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "set"]
