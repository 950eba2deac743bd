"""Each published layout, built from drawn faces."""

import collections
import io
import itertools
import shutil
import struct

import numpy as np
import pytest
from helpers import ckplus, class_folders, listed, load, pixel_row, recordio, save_face, write
from PIL import Image

from fer_jax.data import pairs, splits
from fer_jax.data.summary import summarize
from fer_jax.errors import UserError

RAF = ["surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral"]
VOTES = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n"


def labels(faces):
    return [row.label for row in faces.rows]


def format_of(faces):
    return faces.facts()["format"]


def fer_csv(path, usages=("Training", "PublicTest", "PrivateTest")):
    return write(path, "emotion,pixels,Usage\n" + "".join(f"{i},{pixel_row(i)},{u}\n" for i, u in enumerate(usages)))


def test_fer2013_csv_forms(tmp_path):
    contest = load(fer_csv(tmp_path / "a/fer2013/fer2013.csv").parent.parent, 48)
    assert listed(contest) == [("test", "fear", ""), ("train", "anger", ""), ("validation", "disgust", "")]
    assert " ".join(map(str, contest.read(np.array([2])).ravel())) == pixel_row(2)
    rows = "".join(f"{i},{u},{pixel_row(i)}\n" for i, u in enumerate(("Training", "PublicTest", "PrivateTest")))
    assert (
        load(write(tmp_path / "b/icml_face_data.csv", "emotion, Usage, pixels\n" + rows), 48).digest == contest.digest
    )
    write(tmp_path / "c/test.csv", f'pixels\n"{pixel_row(0)}"\n')
    write(tmp_path / "c/train.csv", f'emotion,pixels\n6,"{pixel_row(0)}"\n')
    assert listed(load(tmp_path / "c")) == [("all", "neutral", "")]
    with pytest.raises(UserError, match=r"test\.csv"):
        load(tmp_path / "c/test.csv")


def test_fer2013_folder_forms(tmp_path):
    for name in ("train/angry/Training_9.jpg", "test/sad/PublicTest_3.jpg", "test/sad/PrivateTest_4.jpg"):
        save_face(tmp_path / "jpeg/archive" / name)
    assert listed(load(tmp_path / "jpeg")) == [
        ("test", "sadness", ""),
        ("train", "anger", ""),
        ("validation", "sadness", ""),
    ]
    for name in ("train/fearful/im0.png", "test/surprised/im0.png"):
        save_face(tmp_path / "png" / name)
    faces = load(tmp_path / "png")
    assert (format_of(faces), faces.classes) == ("fer2013", ("fear", "surprise"))
    assert "PrivateTest" in faces.facts()["notes"][0]
    for name in ("images/train/happy/1.jpg", "images/validation/happy/2.jpg"):
        save_face(tmp_path / "resplit" / name)
    assert listed(load(tmp_path / "resplit")) == [("train", "happiness", ""), ("validation", "happiness", "")]


def test_ckextended_has_contempt(tmp_path):
    text = f"emotion,pixels,Usage\n7,{pixel_row(0)},Training\n"
    assert labels(load(write(tmp_path / "ckextended.csv", text))) == ["contempt"]
    with pytest.raises(UserError, match=r"line 2: unknown label '7'.*ckextended"):
        load(write(tmp_path / "other.csv", text))
    assert labels(load(tmp_path / "other.csv", format="ckextended")) == ["contempt"]


def test_ferplus_rules_and_both_vote_files(tmp_path):
    fer_csv(tmp_path / "fer2013/fer2013.csv", ["Training"] * 4 + ["PrivateTest"])
    write(
        tmp_path / "ferplus/fer2013new.csv",
        VOTES + "Training,fer0000000.png,4,3,1,1,1,0,0,0,0,0\nTraining,,0,0,0,0,0,0,0,0,0,10\n"
        "Training,fer0000001.png,0,4,0,3,3,0,0,0,0,0\nTraining,fer0000002.png,0,0,0,0,0,0,0,8,2,0\n"
        "PrivateTest,fer0000003.png,0,0,0,0,0,0,6,4,0,0\n",
    )
    root = tmp_path / "ferplus"
    majority = load(root, 48)
    assert labels(majority) == ["neutral", "contempt", "fear"]
    assert " ".join(map(str, majority.read(np.array([1])).ravel())) == pixel_row(3)
    assert majority.facts()["notes"][0] == "Labels: majority rule on fer2013new.csv."
    assert labels(load(root, ferplus_rule="argmax")) == ["neutral", "happiness", "contempt", "fear"]
    soft = load(root, ferplus_rule="distribution", classes=())
    assert soft.rows[1].shares == {"happiness": 0.4, "sadness": 0.3, "anger": 0.3}
    assert soft.rows[3].shares is None
    np.testing.assert_allclose(soft.targets.sum(1), 1, rtol=1e-6)

    write(root / "FER2013Train/label.csv", 'fer0000002.png,"(0, 0, 48, 48)",0,0,9,0,0,0,0,1,0,0\n')
    old = load(root, 48, ferplus_votes="label.csv")
    assert (labels(old), old.rows[0].content) == (["surprise"], majority.rows[1].content)
    shutil.move(tmp_path / "fer2013", tmp_path / "elsewhere")
    with pytest.raises(UserError, match=r"data\.ferplus_pixels"):
        load(root)
    assert len(load(root, ferplus_pixels=str(tmp_path / "elsewhere"))) == 3
    save_face(root / "FER2013Train/fer0000002.png")
    assert labels(load(root, ferplus_votes="label.csv")) == ["surprise"]


def raf_official(root):
    names = [f"train_{i:05d}" for i in range(1, 8)] + ["test_0001"]
    write(
        root / "EmoLabel/list_patition_label.txt",
        "".join(f"{name}.jpg {i % 7 + 1}\r\n" for i, name in enumerate(names)),
    )
    for person, name in enumerate(names):
        save_face(root / f"Image/aligned/{name}_aligned.jpg", person)
    return names


def test_raf_official(tmp_path):
    names = raf_official(tmp_path / "basic")
    write(tmp_path / "compound/EmoLabel/list_patition_label.txt", "train_00001.jpg 11\n")
    aligned = load(tmp_path)
    assert (labels(aligned), aligned.rows[-1].split) == ([*RAF, "surprise"], "test")

    from fer_jax.faces.geometry import TEMPLATE

    for name in names:
        photo = Image.new("RGB", (300, 300))
        photo.paste("white", (100, 50, 212, 162))
        (tmp_path / "basic/Image/original").mkdir(exist_ok=True)
        photo.save(tmp_path / f"basic/Image/original/{name}.jpg")
        points = "".join(f"{x + 100}\t{y + 50}\n" for x, y in TEMPLATE)
        write(tmp_path / f"basic/Annotation/manual/{name}_manu_attri.txt", points + "1\n0\n2\n")
    assert load(tmp_path).read(np.arange(8))[:, 1:-1, 1:-1].min() > 240
    assert load(tmp_path, raf_images="aligned").digest == aligned.digest


def test_raf_from_kaggle_means_rafs_codes(tmp_path):
    for code in range(1, 8):
        save_face(tmp_path / f"DATASET/train/{code}/train_0000{code}_aligned.jpg")
    write(tmp_path / "train_labels.csv", "image,label\ntrain_00001_aligned.jpg,1\n")
    assert labels(load(tmp_path)) == RAF


def test_ckplus_selections_have_the_papers_counts(tmp_path):
    def touch(path, *_):
        write(path, tiny_png)

    tiny_png = save_face(tmp_path / "face.png", size=8).read_bytes()
    sequences = {1: 45, 2: 18, 3: 59, 4: 25, 5: 69, 6: 28, 7: 83}
    root = ckplus(tmp_path / "ck", 1, codes=[code for code, n in sequences.items() for _ in range(n)], picture=touch)
    seven = load(root, faces="crops")
    assert (len(seven), collections.Counter(labels(seven))["contempt"]) == (981, 54)
    assert {row.name[-5] for row in seven.rows} == {"2", "3", "4"}
    assert len(load(root, faces="crops", classes=("angry", "disgust", "fear", "happy", "sad", "surprise"))) == 927
    assert len(load(root, faces="crops", frames=1)) == 327
    with pytest.raises(UserError, match="Emotion/"):
        load(root / "extended")


def test_ck48_held_twice_counts_once(tmp_path):
    for copy in ("CK+48", "ck/CK+48"):
        for name in ("happy/S010_006_00000013", "happy/S010_006_00000014", "contempt/S138_008_00000007"):
            save_face(tmp_path / copy / f"{name}.png")
    assert listed(load(tmp_path)) == [("all", "contempt", "S138"), *[("all", "happiness", "S010")] * 2]


def test_jaffe_keeps_the_subject_na(tmp_path):
    for name in ("NA.AN1.211.tiff", "KA.HA2.30.tiff.bmp", "KA.HA2.30.tiff"):
        save_face(tmp_path / "jaffedbase" / name)
    write(tmp_path / "jaffedbase/README", "text")
    assert listed(load(tmp_path, faces="crops")) == [("all", "anger", "NA"), ("all", "happiness", "KA")]


def test_oulu_takes_the_last_frames_under_strong_visible_light(tmp_path):
    for top in (
        "OriginalImg/VL/Strong",
        "OriginalImg/VL/Dark",
        "OriginalImg/NI/Strong",
        "PreProcess/VL_Acropped/Strong",
    ):
        for frame in (0, 8, 9, 10):
            save_face(tmp_path / top / f"P012/Anger/{frame:03d}.jpeg")
    names = [row.name for row in load(tmp_path, faces="crops").rows]
    assert names == [f"OriginalImg/VL/Strong/P012/Anger/{frame:03d}.jpeg" for frame in (8, 9, 10)]
    assert "/Dark/" in load(tmp_path, faces="crops", oulu_lighting="Dark").rows[0].name
    assert listed(load(tmp_path / "PreProcess/VL_Acropped/Strong")) == [("all", "anger", "P012")] * 3


def test_oulu_has_1440_images(tmp_path):
    picture = save_face(tmp_path / "face.jpeg", size=8).read_bytes()
    for subject, name, frame in itertools.product(range(1, 81), RAF[:6], range(4)):
        write(tmp_path / f"oulu/VL/Strong/P{subject:03d}/{name.title()}/{frame:03d}.jpeg", picture)
    summary = summarize(load(tmp_path / "oulu", faces="crops"))
    assert (summary["splits"]["all"]["count"], summary["subjects"]) == (1440, 80)


def test_mmew_takes_only_macro_stills(tmp_path):
    save_face(tmp_path / "Macro_Expression/S03/happiness/S03-01-001.jpg")
    save_face(tmp_path / "Micro_Expression/anger/S13-07-001/1.jpg")
    assert listed(load(tmp_path, faces="crops")) == [("all", "happiness", "S03")]
    with pytest.raises(UserError, match="Macro_Expression"):
        load(tmp_path / "Micro_Expression")


def test_affectnet_csv(tmp_path):
    header = "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression,valence,arousal\n"
    rows = [("1/a.JPG", "4,4,20,20", 6), ("1/b.bmp", "NULL,NULL,NULL,NULL", 7), ("2/c.jpg", "0,0,9,9", 9)]
    for name, _, _ in rows:
        save_face(tmp_path / "Manually_Annotated_Images" / name)
    write(tmp_path / "Manually_Annotated_Images/103/29a31ebf7a0a.jpg", "")
    lines = [
        f"{name},{box},1;2;3;4,{code},0.1,0.2\n" for name, box, code in [*rows, ("103/29a31ebf7a0a.jpg", "0,0,9,9", 1)]
    ]
    write(tmp_path / "Manually_Annotated_file_lists/training.csv", header + "".join(lines))
    write(tmp_path / "Manually_Annotated_file_lists/validation.csv", lines[0])
    faces = load(tmp_path)
    assert listed(faces) == [("test", "anger", ""), ("train", "anger", ""), ("train", "contempt", "")]
    assert sum("Left out" in note for note in faces.facts()["notes"]) == 2


def test_affectnet_arrays_and_repacks(tmp_path):
    for split, code in (("train_set", "4"), ("val_set", "2")):
        save_face(tmp_path / "npy" / split / "images/17.jpg")
        (tmp_path / "npy" / split / "annotations").mkdir()
        np.save(tmp_path / "npy" / split / "annotations/17_exp.npy", np.array(code))
    assert listed(load(tmp_path / "npy")) == [("test", "sadness", ""), ("train", "fear", "")]
    save_face(tmp_path / "kaggle/anger/1.jpg")
    write(tmp_path / "kaggle/labels.csv", ",pth,label,relFCs\n0,anger/1.jpg,surprise,0.8\n")
    assert labels(load(tmp_path / "kaggle")) == ["surprise"]
    save_face(tmp_path / "AffectNet/train/6/1.jpg")
    assert labels(load(tmp_path / "AffectNet")) == ["anger"]


def test_identity_folders(tmp_path):
    for name in ("CASIA-WebFace/0000045/001.jpg", "CASIA-WebFace/0000099/001.jpg"):
        save_face(tmp_path / "a" / name)
    for name in ("lfw/Ann_Lee/Ann_Lee_0001.jpg", "lfw_funneled/Ann_Lee/Ann_Lee_0001.jpg"):
        save_face(tmp_path / "b" / name)
    casia, lfw = load(tmp_path / "a"), load(tmp_path / "b")
    assert (format_of(casia), summarize(casia)["subjects"]) == ("casia", 2)
    assert (format_of(lfw), listed(lfw)) == ("lfw", [("all", "Ann_Lee", "Ann_Lee")])


def test_pairs_come_in_folds(tmp_path):
    found = pairs.read(write(tmp_path / "pairs.txt", "2\t1\nA\t1\t2\nA\t1\tB\t3\nC\t1\t2\nC\t2\tD\t1\n"))
    assert [(p.people, p.numbers, p.fold) for p in found[1:3]] == [(("A", "B"), (1, 3), 0), (("C", "C"), (1, 2), 1)]
    assert len(pairs.read(write(tmp_path / "pairs.csv", "name,imagenum1,imagenum2,\nA,1,2,\nA,1,B,3\n"))) == 2
    with pytest.raises(UserError, match="line 3: expected"):
        pairs.read(write(tmp_path / "bad.txt", "1\nA 1 2\nA one B 2\n"))


@pytest.mark.parametrize("with_header", [True, False])
def test_recordio(tmp_path, with_header):
    Image.new("L", (8, 8), 77).save(buffer := io.BytesIO(), "PNG")
    png, magic = buffer.getvalue(), 0xCED7230A
    bodies = {1: struct.pack("<IfQQ", 0, 5, magic, magic) + png, 2: struct.pack("<IfQQff", 2, 0, 0, 0, 9, 1) + png}
    if with_header:
        bodies |= {0: struct.pack("<IfQQff", 2, 0, 0, 0, 3, 4), 3: struct.pack("<IfQQff", 2, 0, 0, 0, 1, 3)}
    else:
        bodies[0] = bodies.pop(1)
    pack = recordio(tmp_path, bodies)
    faces = load(tmp_path)
    assert labels(faces) == ["0000005", "0000009"]
    assert (faces.read(np.arange(2)) == 77).all()
    write(pack, pack.read_bytes()[:60])
    with pytest.raises(UserError, match=r"train\.rec, record \d"):
        load(tmp_path)


def test_tfds_without_tensorflow(tmp_path, monkeypatch):
    import sys

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    face = save_face(tmp_path / "face.png")

    class DrawnFaces(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=["sad", "Angry"])}
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, manager):
            return {"train": self._generate_examples(0), "test": self._generate_examples(1)}

        def _generate_examples(self, label):
            yield 0, {"image": face, "label": label}

    faces = load("tfds:drawn_faces", 32)
    assert listed(faces) == [("test", "anger", ""), ("train", "sadness", "")]
    np.testing.assert_array_equal(faces.read(np.array(0)), Image.open(face))
    assert "tensorflow" not in sys.modules


def test_class_folders_match_spellings_and_keep_other_names(tmp_path):
    for name in ("Train/0 angry/a.PNG", "Train/Bored/a.png", "val/Anger/deep/a.png", "Testing/笑/a.png"):
        save_face(tmp_path / "outer" / name)
    expected = [("test", "笑", ""), ("train", "Bored", ""), ("train", "anger", ""), ("validation", "anger", "")]
    assert listed(load(tmp_path)) == expected
    save_face(tmp_path / "outer/extra/anger/a.png")
    with pytest.raises(UserError, match="the images in outer/extra/anger stand beside the splits"):
        load(tmp_path)


def nested(folder, pattern, outer, inner):
    for first, second in itertools.product(outer, inner):
        save_face(folder / pattern.format(first, second) / "1.png")
    return folder


@pytest.mark.parametrize("pattern", ["{0}/{1}", "{1}/{0}", "{0}/{0}/{1}", "set/{1}/{0}/more"])
def test_splits_stand_wherever_their_folders_are(tmp_path, pattern):
    faces = load(nested(tmp_path, pattern, ["Train", "test"], ["sad", "bored"]))
    assert listed(faces) == [(split, label, "") for split in ("test", "train") for label in ("bored", "sadness")]
    stray = pattern.format("extra", "sad")
    save_face(tmp_path / stray / "1.png")
    with pytest.raises(UserError, match=f"the images in {stray} stand beside the splits"):
        load(tmp_path)


@pytest.mark.parametrize(("form", "pattern"), [("subject_class", "{0}/{1}"), ("class_subject", "{1}/{0}")])
def test_folders_of_people_are_asked_about_and_then_kept_apart(tmp_path, form, pattern):
    people = ["ann", "bo", "cy", "di", "ed"]
    nested(tmp_path, pattern, people, ["happy"])
    nested(tmp_path, pattern, [name.title() for name in people], ["sad"])
    with pytest.raises(UserError, match=f"(?i)ann.*data.format={form}"):
        load(tmp_path)
    assert summarize(load(tmp_path, format="folders"))["subjects"] == 0
    faces = load(tmp_path, format=form)
    assert (faces.classes, summarize(faces)["subjects"]) == (("happiness", "sadness"), 5)
    assert sorted(faces.labels[splits.divide(faces, splits.Protocol())["test"]]) == [0, 1]


def test_inner_folders_raise_a_question_only_where_they_could_be_people(tmp_path):
    assert len(load(nested(tmp_path / "clips", "{0}/{1}", ["ann", "bo", "cy"], ["1", "2"])).classes) == 3
    assert len(load(nested(tmp_path / "own", "{0}/{0}_{1}", ["sad", "happy"], ["1", "2"])).classes) == 2
    assert len(load(nested(tmp_path / "one", "{0}/{1}", ["sad", "happy"], ["png"])).classes) == 2
    with pytest.raises(UserError, match="class_subject"):
        load(nested(tmp_path / "people", "{0}/{1}", ["glad", "glum"], ["ann", "bo", "cy"]))


def test_a_class_is_one_in_any_letter_case(tmp_path):
    for name in ("train/Bored/1.png", "train/sad/1.png", "test/bored/1.png"):
        save_face(tmp_path / name)
    assert load(tmp_path).classes == ("bored", "sadness")


def test_nothing_is_left_out_silently(tmp_path):
    class_folders(tmp_path, count=1)
    save_face(tmp_path / "cover.png")
    write(tmp_path / "anger/phone.HEIC", "x")
    for name in (".DS_Store", "anger/._0.png", "__MACOSX/anger/0.png", "anger/Thumbs.db"):
        write(tmp_path / name, "x")
    faces = load(tmp_path)
    assert len(faces) == 2
    assert [note.split(",")[0] for note in faces.facts()["notes"]] == [
        "Left out 1 images that are in no class folder.",
        "Left out 1 files of type .heic",
    ]


def test_a_tables_subjects_may_not_straddle_its_splits(tmp_path):
    class_folders(tmp_path, count=1)
    faces = load(
        write(tmp_path / "t.csv", "path,label,subject,split\nanger/0.png,a,NA,train\nhappiness/0.png,b,na,test\n")
    )
    with pytest.raises(UserError, match="share 1 subjects, such as NA"):
        splits.divide(faces, splits.Protocol())
    assert splits.divide(faces, splits.Protocol(split="image")).keys() == {"train", "test"}


def test_folders_beside_a_table_without_labels_are_not_taken_for_classes(tmp_path):
    for person in ("ann", "bo"):
        save_face(tmp_path / "set" / person / "1.png")
    write(tmp_path / "set/list.csv", "file,mood\nann/1.png,glad\nbo/1.png,glum\n")
    with pytest.raises(UserError, match=r"list\.csv lists images, but has no column named label"):
        load(tmp_path / "set")
    assert load(tmp_path / "set", format="folders").classes == ("ann", "bo")
    write(class_folders(tmp_path / "plain", count=1) / "sizes.csv", "file,bytes\nanger/0.png,1\n")
    assert load(tmp_path / "plain").classes == ("anger", "happiness")
