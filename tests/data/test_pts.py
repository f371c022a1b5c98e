import re

import numpy as np
import pytest

import esrjax
from esrjax.data.box_table import read_box_table
from esrjax.data.formats.pts import read_shape


def test_a_folder_is_read(folder, new_shapes):
    data = esrjax.load_dataset(folder)
    np.testing.assert_allclose(data.points, new_shapes.points[:6], atol=1e-4)
    np.testing.assert_allclose(data.boxes, new_shapes.boxes[:6], atol=1e-4)
    np.testing.assert_array_equal(esrjax.read_image(data.images[2]), new_shapes.images[2])


@pytest.mark.parametrize(
    "text",
    [
        "version: 1\nn_points:  2\n{\n1.5 2\n3 4.25\n}",
        "\ufeffVERSION: 1\r\nN_POINTS: 2\r\n{\r\n\r\n1.5\t2 \r\n3 4.25\r\n}\r\n",
        "1.5 2\n3 4.25\n",
        "1,5 2\n3 4,25\n",
        "1.5,2\n3, 4.25\n",
        "# by hand\n15e-1 +2\n3. 4.25\n",
    ],
)
def test_spellings_of_a_pts_file(tmp_path, text):
    (tmp_path / "a.pts").write_bytes(text.encode())
    assert read_shape(tmp_path / "a.pts").tolist() == [[1.5, 2], [3, 4.25]]


@pytest.mark.parametrize(
    "text",
    [
        "image,left,top,right,bottom\na b.jpg,1.5,2,30,40\n",
        "My boxes;;\r\n\r\nImage;Left;Top;Right;Bottom\r\n;;;;\r\na b.jpg;1,5;2;30;40\r\n",
        'BOTTOM\tright\tnote\t File name \tleft\ttop\n40\t30\tx\t"a b.jpg"\t1.5\t2\n',
        "image, x, y, w, h\na b.jpg, 1.5, 2, 28.5, 38\n",
    ],
)
def test_spellings_of_a_box_table(tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    assert read_box_table(tmp_path / "boxes.csv") == [("a b.jpg", (1.5, 2, 30, 40))]


def test_several_faces_in_a_photo_get_their_own_boxes(tmp_path):
    (tmp_path / "Pair.JPG").touch()
    (tmp_path / "pair_1.pts").write_text("80 10\n90 20\n")
    (tmp_path / "pair_2.pts").write_text("10 10\n20 20\n")
    rows = "image,left,top,right,bottom\npair.jpg,5,5,25,25\npair.jpg,75,5,95,25\n"
    (tmp_path / "boxes.csv").write_text(rows)
    assert esrjax.load_dataset(tmp_path).boxes[:, 0].tolist() == [75, 5]


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("shape002.pts", r"(?s).*", "1 2\n", "shape002.pts has 1 points, but most records have 7"),
        ("shape002.pts", r"\{\n.*\n", "{\n", "shape002.pts: n_points is 7, but 6"),
        ("shape002.pts", r"\{\n.*\n", "{\n1 two\n", "shape002.pts: line 4: 'two'"),
        ("shape002.pts", r"\d\n\}\n", "", "cut short"),
        ("boxes.csv", r"shape003.*", "shape003.png,5,5,5,50", r"line 5 \(shape003.png\).*empty"),
        ("boxes.csv", r"shape003.*", "", "no box for shape003.png"),
        ("boxes.csv", r"image.*", "", "no header"),
        ("boxes.csv", r"(?s)\n.*", '\nshape000.png,1,1,"1,234",50', "thousands separator"),
    ],
)
def test_a_bad_record_is_named(folder, name, pattern, replacement, message):
    (folder / name).write_text(re.sub(pattern, replacement, (folder / name).read_text(), count=1))
    with pytest.raises(esrjax.InputError, match=message):
        esrjax.load_dataset(folder)


@pytest.mark.parametrize("others", [[], ["wing.pts"], ["wing_1.pts", "wing_1.jpg"]])
def test_points_that_have_lost_their_image_are_not_given_anothers(tmp_path, others):
    for name in ["wing.jpg", "wing_2.pts", *others]:
        (tmp_path / name).write_text("10 10\n20 20\n")
    with pytest.raises(esrjax.InputError, match=r"wing_2\.pts: there is no image"):
        esrjax.load_dataset(tmp_path)


def test_two_faces_do_not_share_the_box_of_one(tmp_path):
    (tmp_path / "pair.jpg").touch()
    (tmp_path / "pair_1.pts").write_text("80 10\n90 20\n")
    (tmp_path / "pair_2.pts").write_text("10 10\n20 20\n")
    (tmp_path / "boxes.csv").write_text("image,left,top,right,bottom\npair.jpg,5,5,25,25\n")
    with pytest.raises(esrjax.InputError, match=r"around pair_1\.pts"):
        esrjax.load_dataset(tmp_path)
