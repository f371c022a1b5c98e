import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import esrjax
from tests.helpers import TINY, distance, load, write_photo

WRITTEN = {
    "dlib": "set.xml",
    "coco": "set.json",
    "tps": "set.tps",
    "csv": "set.csv",
    "pts": "set",
    "yolo": "set/data.yaml",
    "labelme": "set",
    "deeplabcut": "set",
}


@pytest.fixture
def data(folder):
    data = esrjax.load_dataset(folder)
    points = data.points.copy()
    points[1, 3] = points[4, 0] = np.nan
    return replace(data, points=points, images=(data.images[0], *data.images[:5]))


@pytest.mark.parametrize("has_boxes", [True, False])
@pytest.mark.parametrize("kind", WRITTEN)
def test_round_trip(data, tmp_path, kind, has_boxes, caplog):
    data = replace(data, boxes=data.boxes[[0, 0, 2, 3, 4, 5]] if has_boxes else None)
    esrjax.save_dataset(data, tmp_path / WRITTEN[kind], format=kind)
    again = esrjax.load_dataset(tmp_path / WRITTEN[kind])
    np.testing.assert_allclose(again.points, data.points, atol=1e-4)
    assert [path.read_bytes() for path in again.paths] == [path.read_bytes() for path in data.paths]
    holds_boxes = kind not in ("tps", "deeplabcut")
    if has_boxes and holds_boxes:
        np.testing.assert_allclose(again.boxes, data.boxes, atol=2e-4)
    else:
        assert again.boxes is None
    assert ("lacks: boxes" in caplog.text) == (has_boxes and not holds_boxes)
    assert not again.landmark_names
    with pytest.raises(esrjax.InputError, match="--force"):
        esrjax.save_dataset(data, tmp_path / WRITTEN[kind], format=kind)


@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
@pytest.mark.parametrize("kind", WRITTEN)
def test_round_trip_of_a_turned_photo(tmp_path, kind, orientation):
    write_photo(tmp_path / "a.jpg", orientation)
    data = esrjax.Dataset([tmp_path / "a.jpg"], [[(3, 5), (20, 9.5)]], [(1, 2, 25, 14)])
    esrjax.save_dataset(data, tmp_path / WRITTEN[kind], format=kind)
    again = esrjax.load_dataset(tmp_path / WRITTEN[kind])
    np.testing.assert_allclose(again.points, data.points, atol=1e-4)
    assert again.boxes is None or np.allclose(again.boxes, data.boxes, atol=1e-4)


@pytest.mark.parametrize("kind", ["dlib", "coco", "yolo", "labelme"])
def test_backgrounds_are_kept(data, folder, tmp_path, kind):
    data = replace(data, backgrounds=[folder / "shape005.png"])
    esrjax.save_dataset(data, tmp_path / WRITTEN[kind], format=kind)
    again = esrjax.load_dataset(tmp_path / WRITTEN[kind])
    assert [path.name for path in again.backgrounds] == ["shape005.png"] and len(again) == 6


@pytest.mark.parametrize("kind", sorted(WRITTEN.keys() - {"pts", "tps"}))
def test_landmark_names_stay_text(data, tmp_path, kind):
    names = ("=1+1", '<a href="x">', "nose tip", "œil", "no", "a: #b", "it's")
    esrjax.save_dataset(replace(data, landmark_names=names), tmp_path / WRITTEN[kind], format=kind)
    assert esrjax.load_dataset(tmp_path / WRITTEN[kind]).landmark_names == names
    assert not any(b",=" in table.read_bytes() for table in tmp_path.rglob("*.csv"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_dlib_counts_stored_pixels(tmp_path, orientation):
    write_photo(tmp_path / "a.png", orientation, dot=(10, 2))
    xml = imglab([["0"]]).replace("shape000", "a")
    data = load(tmp_path, "a.xml", xml)
    x, y = data.points[0, 0].astype(int)
    assert esrjax.read_image(data.images[0])[y, x] == 255


def test_the_xml_of_the_first_release_counts_displayed_pixels(tmp_path):
    write_photo(tmp_path / "a.png", 6)
    listing = "<landmarks><landmark name='00'/></landmarks><images>"
    xml = imglab([["0"]]).replace("shape000", "a").replace("<images>", listing)
    assert load(tmp_path, "a.xml", xml).points.tolist() == [[[10, 2]]]


def test_numbered_parts_need_not_start_at_zero_or_be_complete(folder):
    data = load(folder, "a.xml", imglab(*[[["47", "36", "9"]]] * 3))
    assert data.points[0, :, 0].tolist() == [19, 26, 27] and data.landmark_names == (
        "9",
        "36",
        "47",
    )


def coco(*annotations, size=(40, 30)):
    image = {"id": 1, "file_name": "a.png", "width": size[0], "height": size[1]}
    own = [{"image_id": 1, "category_id": 1} | annotation for annotation in annotations]
    return json.dumps({"images": [image], "annotations": own, "categories": [{"id": 1}]})


def test_cocos_size_tells_how_the_photo_was_seen(tmp_path):
    write_photo(tmp_path / "a.png", 6)
    dot = {"keypoints": [10, 2, 2]}
    assert load(tmp_path, "a.json", coco(dot)).points.tolist() == [[[27, 10]]]
    assert load(tmp_path, "a.json", coco(dot, size=(30, 40))).points.tolist() == [[[10, 2]]]
    with pytest.raises(esrjax.InputError, match=r"a\.png.*80 × 60"):
        load(tmp_path, "a.json", coco(dot, size=(80, 60)))
    with pytest.raises(esrjax.InputError, match="no keypoints"):
        load(tmp_path, "a.json", coco({"bbox": [1, 2, 30, 20]}))


def test_a_coco_box_keeps_its_numbers_in_xml_and_an_empty_one_is_replaced(tmp_path):
    write_photo(tmp_path / "a.png")
    boxed = {"keypoints": [4, 4, 2, 14, 10, 2], "bbox": [2, 3, 15, 9]}
    bare = {"keypoints": [24, 14, 2, 34, 20, 2], "bbox": [0, 0, 0, 0]}
    data = load(tmp_path, "a.json", coco(boxed, bare))
    np.testing.assert_allclose(data.boxes[1] - data.boxes[0], [20, 10, 20, 10])
    esrjax.save_dataset(data, tmp_path / "a.xml")
    assert 'top="3" left="2" width="15" height="9"' in (tmp_path / "a.xml").read_text()


def test_dlib_reads_what_we_write(data, tmp_path):
    import dlib

    data = replace(data[2:4], points=np.tile(data.points[2:4], (1, 2, 1)) + np.arange(14)[:, None])
    esrjax.save_dataset(data, tmp_path / "set.xml")
    images = dlib.image_dataset_metadata.load_image_dataset_metadata(
        str(tmp_path / "set.xml")
    ).images
    box = images[0].boxes[0]
    assert (tmp_path / images[0].filename).samefile(data.paths[0])
    parts = [(point.x, point.y) for _, point in sorted(box.parts.items())]
    np.testing.assert_allclose(parts, data.points[0], atol=0.5)
    np.testing.assert_allclose((box.rect.left(), box.rect.right()), data.boxes[0, ::2], atol=1)


def imglab(*boxes):
    def one(names, extra=""):
        parts = "".join(
            f"<part name='{name}' x='{len(name)}{name[-1] if name.isdigit() else 0}' y='2'/>"
            for name in names
        )
        return f"<box top='5' left='10' width='20' height='30' {extra}>{parts}</box>"

    inner = "".join(one(*box) for box in boxes)
    return f"<dataset><images><image file='shape000.png'>{inner}</image></images></dataset>"


def test_imglab(folder):
    names = sorted(map(str, range(13)))
    data = load(folder, "a.xml", imglab([names], [[], "ignore='1'"], [names[1:]]))
    assert data.boxes.tolist() == [[9.5, 4.5, 29.5, 34.5]] * 2
    assert data.points[0, :, 0].tolist() == [*range(10, 20), 20, 21, 22]
    assert data.known.sum(axis=1).tolist() == [13, 12]


@pytest.mark.parametrize(
    ("good", "bad"),
    [("nose chin", "nose chni"), ("0 1 2", "0 l 2"), ("0 1 2", "0 1 2 12"), ("0 1 2", "0 1 3")],
)
def test_a_misspelt_part_is_an_error(folder, good, bad):
    with pytest.raises(esrjax.InputError, match=r"box 3 of shape000\.png.*misspelt"):
        load(folder, "a.xml", imglab([good.split()], [good.split()], [bad.split()]))


def test_coco_as_cvat_exports_it(folder):
    (folder.parent / "images").mkdir()
    folder.rename(folder.parent / "images" / "default")
    (annotations := folder.parent / "annotations").mkdir()
    record = {"image_id": 7, "bbox": [1, 2, 30, 40], "keypoints": [5, 6, 2, 7.5, 8, 1, 9, 9, 0]}
    document = {
        "images": [{"id": 7, "file_name": "shape001.png"}],
        "categories": [
            {"id": i, "name": n, "keypoints": ["a", "b", "c"]} for i, n in enumerate(["cat", "dog"])
        ],
        "annotations": [record | {"id": i, "category_id": i} for i in (0, 1)],
    }
    arguments = annotations, "person_keypoints_default.json", json.dumps(document)
    with pytest.raises(esrjax.InputError, match=r"--category.*cat, dog"):
        load(*arguments)
    data = load(*arguments, category="dog")
    np.testing.assert_array_equal(data.points, [[[5, 6], [7.5, 8], [np.nan, np.nan]]])
    assert data.boxes.tolist() == [[0.5, 1.5, 30.5, 41.5]] and data.paths[0].is_file()
    esrjax.save_dataset(data, annotations / "again.json")
    assert json.loads((annotations / "again.json").read_text())["annotations"][0]["keypoints"][
        2::3
    ] == [2, 1, 0]


TPS = """lm=2
10. 20
-1.0 -1.0
CURVES=1
POINTS=2
1 2
3 4
IMAGE=C:\\Users\\Old\\SHAPE002.PNG
ID=z 1
SCALE=0,0123
COMMENT=first
COMMENT=a = b

LM=0
IMAGE=shape001.png
ID=a
"""


def test_tps_keeps_its_records(folder):
    data = load(folder, "a.tps", TPS)
    np.testing.assert_array_equal(data.points[0], [[10, 76], [np.nan, np.nan]])
    assert [path.name for path in data.paths] == ["shape002.png", "shape001.png"]
    esrjax.save_dataset(data, folder / "b.tps")
    assert esrjax.load_dataset(folder / "b.tps").notes == data.notes
    assert data.notes[0]["COMMENT"] == "first\na = b" and data.notes[1] == {"ID": "a"}


def test_tps_curves_become_landmarks_and_are_written_as_curves(folder):
    data = load(folder, "a.tps", TPS, curves=True)
    assert data.points[0, 2:].tolist() == [[1, 94], [3, 92]]
    esrjax.save_dataset(data, folder / "b.tps")
    assert b"CURVES=1\r\nPOINTS=2\r\n1 2\r\n3 4\r\n" in (folder / "b.tps").read_bytes()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_tps_file_from_windows_that_names_its_images_by_id(tmp_path, encoding):
    write_photo(tmp_path / "Fotos" / "größe.png")
    (path := tmp_path / "tps" / "a.tps").parent.mkdir()
    path.write_bytes("LM=1\r\n10,5 20\r\nID=größe\r\n".encode(encoding))
    data = esrjax.load_dataset(path)
    assert data.points.tolist() == [[[10.5, 10]]] and data.paths[0].is_file()


def test_info_lists_a_lost_image_and_checks_the_rest(folder):
    (folder / "a.tps").write_text(TPS.replace("SHAPE002", "gone"))
    (folder / "shape003.png").unlink()
    for path, lost, records in [(folder / "a.tps", "gone", 2), (folder, "shape003", 6)]:
        report = esrjax.info(path)
        assert report["records"] == records and lost in report["unreadable"][0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lm=2", "LM3=2", "LM3="),
        ("lm=2", "lm=3", "LM=3, but 2"),
        ("LM=0\n", "", "IMAGE= again"),
        ("SHAPE002", "gone", "gone.PNG"),
    ],
)
def test_a_bad_tps_record_is_named(folder, old, new, message):
    with pytest.raises(esrjax.InputError, match=message):
        load(folder, "a.tps", TPS.replace(old, new))


@pytest.mark.parametrize(
    "text",
    [
        "id,X1,Y1,X2,Y2\nshape000.png,1,2.5,3,4\nTotal,1,2.5,3,4\n",
        "Wings 2026\n\nFile;y10;x10;index;x9;y9\r\nshape000;4;3;0;1;2,5\r\n;;;;;\r\n",
        "image\tnose_x\tNose Y\teyeX\teyeY\nshape000.png\t1\t2.5\t3\t4\n",
    ],
)
def test_spellings_of_a_table(folder, text):
    assert load(folder, "a.csv", text).points.tolist() == [[[1, 2.5], [3, 4]]]
    assert load(folder, "a.csv", text, y_up=True).points[0, :, 1].tolist() == [93.5, 92]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(
        ["set.xml", "set.json", "set.tps", "set.csv", "set/shape001.pts", "set/boxes.csv"]
    ),
    place=st.floats(0, 1),
    length=st.integers(0, 9),
    insert=st.sampled_from(
        ["", "\n", ",", '"', "-", "1e999", "9" * 30, "\0", "é", "[]", "=", "nan", "null"]
    ),
)
def test_a_damaged_file_is_read_or_refused(data, tmp_path, name, place, length, insert):
    path, source = tmp_path / name, tmp_path / name.partition("/")[0]
    if not source.exists():
        esrjax.save_dataset(data[1:], source)
    clean = path.read_bytes()
    cut = int(place * len(clean))
    path.write_bytes(clean[:cut] + insert.encode() + clean[cut + length :])
    try:
        assert not np.isinf(esrjax.load_dataset(source).points).any()
    except esrjax.InputError as error:
        assert "set" in str(error) or ".pts" in str(error)
    finally:
        path.write_bytes(clean)


def test_align_fills_the_open_records_of_a_tps_file(run, folder, shapes, new_shapes):
    model = esrjax.train(replace(shapes, boxes=None), TINY, key=jax.random.key(0))
    assert model.framing.boxes == "image"
    esrjax.save(model, folder / "m.esr")
    known = "LM=7\n" + "1 2\n" * 7 + "IMAGE=shape003.png\nID=b\nSCALE=0.5\n"
    (folder / "a.tps").write_text(known + "LM=0\nIMAGE=shape001.png\nID=a\nCOMMENT=new\n")
    assert (
        run("align", folder / "a.tps", "--model", folder / "m.esr", "--out", folder / "b.tps")[0]
        == 0
    )
    result = esrjax.load_dataset(folder / "b.tps")
    assert result.notes == ({"ID": "b", "SCALE": "0.5"}, {"ID": "a", "COMMENT": "new"})
    assert (result.points[0] == (1, 94)).all() and distance(
        result.points[1], new_shapes.points[1]
    ) < 2
    assert run("convert", folder / "b.tps", "--out", folder / "b.tps", "--force")[0] == 1


def test_the_wings_are_the_same_in_both_files(run, shared, tmp_path):
    tps = esrjax.load_dataset(shared / "flywings/wings.tps")
    table = esrjax.load_dataset(shared / "flywings/wings.csv", y_up=True)
    np.testing.assert_array_equal(tps.points, table.points)
    status, _, err = run("train", shared / "flywings/wings.csv", "--out", tmp_path / "m.esr")
    assert status == 1 and "Pass --y-up" in err


def test_negative_notes_stay_numbers_and_formulas_do_not(tmp_path):
    notes = [{"yaw": -6.5, "remark": "-6+cmd()"}]
    data = esrjax.Dataset([tmp_path / "a.jpg"], [[(22, 19), (30, 18)]], notes=notes)
    esrjax.save_dataset(data, path := tmp_path / "a.csv")
    assert path.read_text("utf-8-sig").splitlines()[1].endswith(",-6.5,'-6+cmd()")
