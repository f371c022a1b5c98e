import json

import cv2
import numpy as np
import pytest
from scipy.stats import spearmanr

import esrjax
from esrjax.data.images import write_image
from esrjax.geometry.schemes import IBUG_68
from esrjax.models.bundled import PATHS
from tests.helpers import distance


@pytest.fixture(scope="module")
def points(faces, photo):
    return esrjax.align(faces, photo).points


def test_the_eyes_are_found(points):
    eyes = [points[list(eye)].mean(axis=0) for eye in IBUG_68.eyes]
    assert distance(eyes, [(222, 192), (305, 188)]) < 6


def test_it_is_small_and_states_its_terms(run):
    assert max(path.stat().st_size for path in PATHS.values()) <= 1_100_000
    assert "research only" in run("info")[1]


def test_sliced_and_flipped_arrays(faces, photo, points):
    flipped = esrjax.align(faces, photo[:, ::-1]).points[list(IBUG_68.mirror)]
    assert distance(flipped * (-1, 1) + (photo.shape[1] - 1, 0), points) < 4
    assert distance(2 * esrjax.align(faces, photo[::2, ::2, 1]).points, points) < 4


@pytest.mark.parametrize("scale", [0.2, 9])
def test_small_faces_and_large_photos(faces, photo, points, scale):
    resized = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    assert distance((esrjax.align(faces, resized).points + 0.5) / scale - 0.5, points) < 5


def test_align_finds_every_face(run, photo, tmp_path):
    small = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    write_image(tmp_path / "three.jpg", np.hstack([small] * 3))
    write_image(tmp_path / "wall.png", np.full((90, 90), 128, np.uint8))
    status, out, err = run("align", tmp_path, "--json")
    found = [json.loads(line) for line in out.splitlines()]
    assert sorted(face["points"][30][0] // 256 for face in found) == [0, 1, 2]
    assert min(face["confidence"] for face in found) > 0.5
    assert status == 0 and "wall.png: no face" in err


def test_a_box_without_a_face_has_no_confidence(faces, photo):
    boxes = [(0, 0, 150, 150), (150, 400, 350, 590), (330, 150, 500, 330)]
    assert esrjax.align_batch(faces, [photo] * 3, boxes).confidence.max() < 0.05


def test_demo(run, tmp_path):
    status, out, _ = run("demo", "--out", tmp_path)
    assert status == 0 and "KB" in out
    assert "research only" in esrjax.load(tmp_path / "small.esr").origin.terms
    assert run("demo", "--out", tmp_path)[0] == 1


def test_error_on_real_faces(faces, shared):
    scored = esrjax.evaluate(faces, esrjax.load_dataset(shared / "300w/test"))
    assert scored.mean < 5.1 and not scored.trained_on and not scored.boxes_from_truth
    assert spearmanr(scored.errors, scored.result.confidence).statistic < -0.5


def test_the_open_model_names_only_open_data(run, photo, points):
    described = json.loads(run("info", "open", "--json")[1])
    for terms in (described["terms"], described["detector_terms"]):
        assert "FairFace" in terms and "model-labelled" in terms and "research" not in terms
    assert distance(esrjax.align(esrjax.pretrained("open"), photo).points[17:], points[17:]) < 5


@pytest.mark.parametrize(
    ("size", "padding", "scale"), [(150, 0.25, 0.5), (64, 0.0, 0.3), (200, 0.6, 1)]
)
def test_a_crop_in_dlibs_style(photo, points, size, padding, scale):
    dlib = pytest.importorskip("dlib")
    turn = cv2.getRotationMatrix2D((260, 230), 20, scale)
    image = cv2.warpAffine(cv2.GaussianBlur(photo, (0, 0), 2), turn, (512, 600), borderValue=99)
    points = (points @ turn[:, :2].T + turn[:, 2]).round().astype(int)
    shape = dlib.full_object_detection(dlib.rectangle(0, 0, 9, 9), [dlib.point(*p) for p in points])
    ours = esrjax.aligned_crop(image, points, size, padding, style="dlib")
    assert abs(ours.astype(int) - dlib.get_face_chip(image, shape, size, padding)).mean() < 1.5


def test_a_huge_face_is_read_as_a_smaller_one(faces, photo, points):
    huge = cv2.resize(photo[100:400, 110:410], None, fx=12, fy=12)
    found = esrjax.align(faces, huge, 12 * np.array([60, 50, 250, 235]))
    assert distance((found.points + 0.5) / 12 - 0.5 + (110, 100), points) < 2
