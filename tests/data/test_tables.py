import numpy as np
import pytest

import esrjax
from tests.helpers import load, write_photo

GAP = [np.nan, np.nan]


@pytest.fixture
def here(tmp_path):
    return write_photo(tmp_path / "set" / "a.png").parent


@pytest.mark.parametrize(
    "text",
    [
        "name,0,1,2,3\na.png,12.125,9,21,4",
        ",0,1,2,3\na.png,12.125,9,21,4",
        ",specimen,x1,y1,x2,y2\n0,a.png,12.125,9,21,4",
        '"image" "x1" "y1" "x2" "y2"\n"1" "a.png" 12.125 9 21 4',
        "1\neye_x eye_y  tip_x tip_y\na.png  12.125   9 21 4 \n",
        "image,x1,y1,x2,y2\n,px,px,(px),px\na.png,12.125,9,21,4",
        "sep=;\nimage;x1;y1;x2;y2\na.png;12,125;9;21;4",
        "image,x1,y1,x2,y2,scale_x,scale_y\na.png,12.125,9,21,4,0.02,0.03",
        "image,x1,y1,v1,x2,y2,v2\na.png,12.125,9,2,21,4,1",
        "image,landmark,x,y,width,height\na.png,2,21,4,40,30\na.png,1,12.125,9,40,30",
        "image,x1,y1,x2,y2\na.png,0.315625,0.31666666667,0.5375,0.15",
        "# Image,EyeX (px),EyeY (px),TipX (px),TipY (px)\na.png,12.125,9,21,4",
    ],
)
def test_layouts(here, text):
    data = load(here, "a.csv", text)
    np.testing.assert_allclose(data.points, [[[12.125, 9], [21, 4]]])
    assert data.paths == [here / "a.png"] and data.boxes is None


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("bbox_x,bbox_y,bbox_w,bbox_h", "2,3,20,10"),
        ("face_x,face_y,face_width,face_height", "2,3,20,10"),
        ("box_top,box_left,box_width,box_height", "3,2,20,10"),
        ("bbox_x1,bbox_y1,bbox_x2,bbox_y2", "2,3,22,13"),
        ("x_min,y_min,x_max,y_max", "2,3,22,13"),
        ("x_center,y_center,w,h", "12,8,20,10"),
    ],
)
def test_a_box_is_no_landmark(here, columns, values):
    data = load(here, "a.csv", f"image,{columns},tip_x,tip_y\na.png,{values},5,6")
    assert data.boxes.tolist() == [[2, 3, 22, 13]] and data.points.tolist() == [[[5, 6]]]


@pytest.mark.parametrize("tip", ["0,0,0", "-999,-999,2", "-1,-1,", "NA,NA,NA", "7,7,FALSE"])
def test_a_missing_point(here, tip):
    data = load(here, "a.csv", f"image,tip_x,tip_y,tip_v,eye_x,eye_y\na.png,{tip},5,6")
    np.testing.assert_array_equal(data.points, [[GAP, [5, 6]]])


def test_a_long_table_of_several_objects(here):
    rows = ["1,eye,5,6", "2,Tip,27,8", "1,tip,7,8"]
    text = "image,individual,bodypart,x,y\n" + "".join(f"a.png,{row}\n" for row in rows)
    data = load(here, "a.csv", text)
    np.testing.assert_array_equal(data.points, [[[5, 6], [7, 8]], [GAP, [27, 8]]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,x,y\na.png,5,6\na.png,7,8", "Add a column `landmark`"),
        ("image,x1,y1,size_x,size_y\na.png,5,6,40,30", "could be a landmark"),
        ("image,x1,y1,x2,y2\na.png,-0.5,0.1,0.5,-0.1", "not pixels"),
        ("image;x1;y1\na.png;1.234;5", "thousands"),
        ("image,x,y,w,h,x1,y1\na.png,1,2,,9,5,6", "part of a box"),
        ("image,0,1,2\na.png,5,6,7", "not pairs"),
    ],
)
def test_what_is_ambiguous_is_refused(here, text, message):
    with pytest.raises(esrjax.InputError, match=message):
        load(here, "a.csv", text)


@pytest.mark.parametrize("root", ["", "C:\\old\\", "/old/"])
@pytest.mark.parametrize("folder_is_left", [True, False])
def test_a_missing_image_is_not_replaced_by_its_namesake(here, root, folder_is_left):
    write_photo(here / "day1" / "b.png")
    if folder_is_left:
        (here / "day2").mkdir()
    data = load(here, "a.csv", f"image,x1,y1\n{root}day1/b.png,5,6\n{root}day2/a.png,5,6")
    assert [path.is_file() for path in data.paths] == [True, False]


def test_images_in_a_folder_nearby_are_found_unless_two_hold_them(here, caplog):
    text = "image,x1,y1\nA.PNG,5,6"
    assert load(here.parent, "tables/a.csv", text).paths[0].samefile(here / "a.png")
    write_photo(here.parent / "copies" / "a.png")
    assert not load(here.parent, "tables/a.csv", text).paths[0].exists()
    assert "could be those in" in caplog.text
    (here.parent / "copies" / "their own.csv").touch()
    assert load(here.parent, "tables/a.csv", text).paths[0].samefile(here / "a.png")
