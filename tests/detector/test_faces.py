import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import esrjax
from esrjax.data.images import write_image
from esrjax.geometry.boxes import overlaps
from tests.helpers import compilations, distance


@pytest.fixture(scope="module")
def small(photo):
    return cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def test_the_box_is_like_dlibs(small):
    import dlib

    ((theirs,), (ours,)) = dlib.get_frontal_face_detector()(small), esrjax.detect_faces(small)
    corners = theirs.left(), theirs.top(), theirs.right(), theirs.bottom()
    assert overlaps(ours, np.array(corners)) > 0.7


def test_a_new_size_compiles_nothing(faces, small):
    esrjax.align_all(faces, small)
    with compilations() as compiled:
        counts = [len(esrjax.align_all(faces, np.tile(small, (n, 2, 1)))[0]) for n in (1, 3)]
        assert not esrjax.detect_faces(np.zeros((1, 3), np.uint8)).size
    assert counts == [2, 6] and not compiled


@pytest.mark.parametrize(
    ("degrees", "sideways"), [(45, False), (-45, False), (90, True), (200, True)]
)
def test_a_turned_face_gets_the_points_of_an_upright_one(faces, small, degrees, sideways):
    matrix = cv2.getRotationMatrix2D((130, 120), degrees, 1)
    turned = cv2.warpAffine(small, matrix, (260, 260), borderMode=cv2.BORDER_REPLICATE)
    (points,) = esrjax.align_all(faces, turned, sideways=sideways)[1].points
    assert distance(points, np.c_[esrjax.align(faces, small).points, np.ones(68)] @ matrix.T) < 2


def test_smallest(small):
    assert not len(esrjax.detect_faces(small, smallest=200))
    with pytest.raises(esrjax.InputError, match="8 pixels or more"):
        esrjax.detect_faces(small, smallest=2)


def test_a_face_model_without_a_detector_borrows_it_and_says_so(run, faces, small, tmp_path):
    esrjax.save(replace(faces, detector=None), tmp_path / "old.esr")
    write_image(tmp_path / "face.png", small)
    status, out, err = run(
        "align", tmp_path / "face.png", "--model", tmp_path / "old.esr", "--json"
    )
    assert status == 0 and "`open`" in err and "FairFace" in err
    assert distance(json.loads(out)["points"], esrjax.align(faces, small).points) < 1.5
