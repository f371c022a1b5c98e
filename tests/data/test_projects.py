"""The formats that are a folder of files: DeepLabCut, YOLO, LabelMe and StereoMorph."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest

import esrjax
from tests.helpers import TINY, load, write_photo

GAP = [np.nan, np.nan]
ANIMALS = """scorer,,,me,me,me,me,me,me,me,me,me,me
individuals,,,a,a,a,a,b,b,b,b,single,single
bodyparts,,,nose,nose,tail,tail,nose,nose,tail,tail,corner,corner
coords,,,x,y,x,y,x,y,x,y,x,y
labeled-data,old name,1.png,2,3,4,5,,,8,9.5,1,1
labeled-data,old name,2.png,,,,,6,7,8,9,1,1
"""


def test_deeplabcut(tmp_path):
    for video in ("day", "night"):
        for frame in "12":
            write_photo(tmp_path / "labeled-data" / video / f"{frame}.png")
        data = load(tmp_path / "labeled-data" / video, "CollectedData_me.csv", ANIMALS)
    np.testing.assert_array_equal(
        data.points, [[[2, 3], [4, 5]], [GAP, [8, 9.5]], [[6, 7], [8, 9]]]
    )
    assert data.landmark_names == ("nose", "tail") and all(p.is_file() for p in data.paths)
    assert (
        len(esrjax.load_dataset(tmp_path))
        == len(load(tmp_path, "config.yaml", "bodyparts:\n"))
        == 6
    )
    assert esrjax.load_dataset(tmp_path, split="night").paths == data.paths
    with pytest.raises(esrjax.InputError, match="--split: day, night"):
        esrjax.load_dataset(tmp_path, split="val")
    esrjax.save_dataset(data, path := data.files[0], force=True)
    lines = path.read_text("utf-8-sig").splitlines()
    assert lines[1] == "individuals,a,a,a,a,b,b,b,b"
    assert lines[5] == "labeled-data/night/2.png,,,,,6,7,8,9"


@pytest.fixture
def yolo(tmp_path):
    labels = {
        "train/a": "0 .5 .5 .5 .4 .25 .5 2 0 0 0\n1 .5 .5 .5 .4 .1 .1 2 .2 .2 2\n",
        "train/empty": "",
        "valid/b": "0 .5 .5 .5 .4 .25 .5 1 .75 .5 2\n",
    }
    for name, text in labels.items():
        split, stem = name.split("/")
        write_photo(tmp_path / split / "images" / f"{stem}.jpg")
        (tmp_path / split / "labels").mkdir(exist_ok=True)
        (tmp_path / split / "labels" / f"{stem}.txt").write_text(text)
    (tmp_path / "data.yaml").write_text(
        "train: ../train/images\nval: [D:/set/valid/images, ../train/images]\n"
        "test: ../test/images\n"
        "kpt_shape: [2, 3]\nflip_idx: [1, 0]\nnames: [newt, frog]\nkpt_names: {0: [left, right]}\n"
    )
    return tmp_path


def test_yolo(yolo):
    with pytest.raises(esrjax.InputError, match="--category: newt, frog"):
        esrjax.load_dataset(yolo)
    data = esrjax.load_dataset(yolo, category="newt")
    np.testing.assert_array_equal(data.points, [[[9.5, 14.5], GAP], [[9.5, 14.5], [29.5, 14.5]]])
    np.testing.assert_allclose(data.boxes[0], [9.5, 8.5, 29.5, 20.5])
    assert (data.mirror, data.landmark_names) == ((1, 0), ("left", "right"))
    assert [path.name for path in data.backgrounds] == ["empty.jpg"]
    assert len(esrjax.load_dataset(yolo / "data.yaml", category="0", split="train")) == 1
    esrjax.save_dataset(data, yolo / "again" / "data.yaml")
    assert esrjax.load_dataset(yolo / "again").notes == data.notes


def test_a_projects_partners_and_names_reach_the_model(shapes):
    data = replace(shapes, mirror=[0, 6, 5, 4, 3, 2, 1], landmark_names="abcdefg")
    scheme = esrjax.examples(data, TINY.replace(mirror=False)).scheme
    assert (scheme.mirror, scheme.names) == (data.mirror, tuple("abcdefg"))


def test_commands_take_the_split_that_suits_them(run, folder, model_path, tmp_path):
    data = esrjax.load_dataset(folder)
    notes = [{"split": split} for split in ["train"] * 4 + ["val"] * 2]
    esrjax.save_dataset(replace(data, notes=notes), project := tmp_path / "yolo", format="yolo")
    assert json.loads(run("evaluate", model_path, project, "--json")[1])["records"] == 2
    assert "Records       4" in run("evaluate", model_path, project, "--split", "train")[1]
    assert json.loads(run("info", project / "data.yaml", "--json")[1])["records"] == 6
    assert run("convert", project, "--out", project, "--format", "yolo", "--force")[0] == 1


def labelme(*shapes, **fields):
    kinds = {1: "point", 2: "rectangle"}
    own = [{"label": name, "points": list(p), "shape_type": kinds[len(p)]} for name, *p in shapes]
    return json.dumps({"shapes": own, "imagePath": "..\\old\\a.png"} | fields)


def test_labelme_shares_ungrouped_points_out_by_rectangle(tmp_path):
    write_photo(tmp_path / "a.png")
    boxes = [("bird", (15, 15), (1, 1)), ("bird", (21, 1), (35, 15))]
    points = [("eye", (25.5, 5.5)), ("eye", (5.5, 5.5)), ("tail", (9.5, 8.5))]
    data = load(tmp_path, "a.json", labelme(*boxes, *points))
    np.testing.assert_array_equal(data.points, [[[5, 5], [9, 8]], [[25, 5], GAP]])
    assert data.boxes[0].tolist() == [0.5, 0.5, 14.5, 14.5] and data.paths[0].is_file()
    with pytest.raises(esrjax.InputError, match=r"a\.json.*group ID"):
        load(tmp_path, "a.json", labelme(*points))


def test_labelme_with_the_image_inside(tmp_path):
    copy = base64.b64encode(write_photo(tmp_path / "x.png").read_bytes()).decode()
    data = load(
        tmp_path, "b.json", labelme(("eye", (5.5, 5.5)), imageData=copy, imagePath="sent.png")
    )
    assert data.images[0].shape == (30, 40)


def test_stereomorph(tmp_path):
    for name, rows in {"a": ["fin base\t5\t6"], "b": ["eye\t2\t3", "fin base\t7\t8"]}.items():
        write_photo(tmp_path / "Photos" / f"{name}.JPG")
        tag = f"landmarks.pixel type=matrix rownames=TRUE colnames=FALSE nrow={len(rows)} ncol=2 "
        body = "".join(f"\t\t{row}\n" for row in rows)
        text = f"<shapes type=list>\n\t<{tag}>\n{body}\t</landmarks.pixel>\n</shapes>\n"
        load(tmp_path, f"Shapes/{name}.txt", text)
    data = esrjax.load_dataset(tmp_path)
    np.testing.assert_array_equal(data.points, [[GAP, [5, 6]], [[2, 3], [7, 8]]])
    assert data.landmark_names == ("eye", "fin base") and all(p.is_file() for p in data.paths)


def test_the_real_projects_open(shared):
    assert esrjax.load_dataset(shared / "mouse").points.shape == (116, 4, 2)
    prawns = esrjax.load_dataset(shared / "prawns")
    assert len(prawns.records_by_photo) + len(prawns.backgrounds) == 1074
