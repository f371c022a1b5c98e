"""The loop of labelling, training, reviewing and measuring."""

import csv
import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

import esrjax
from esrjax.data import video
from esrjax.data.images import write_image
from esrjax.data.subsets import chosen_landmarks
from esrjax.inference.photos import PhotoResult
from esrjax.inference.tracking.tracker import Tracked
from esrjax.reporting.review import most_telling
from esrjax.reporting.track_tables import deeplabcut_table
from tests.helpers import KEY, SETTINGS, TINY, distance
from tests.synthetic import generated_shapes
from tests.test_docs import ROOT, blocks


def on_disk(data, folder):
    folder.mkdir()
    paths = [folder / f"photo{index:02}x.png" for index in range(len(data))]
    for path, image in zip(paths, data.images):
        write_image(path, image)
    return esrjax.Dataset(paths, data.points)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_tutorial(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = on_disk(generated_shapes(30, seed=3), tmp_path / "photos")
    truth = {path.name: points for path, points in zip(data.paths, data.points)}
    esrjax.save_dataset(data[:10], "first.tps")
    settings = [*SETTINGS, "--set", "folds=2", "--set", "least_images=80", "--set", "stages=3"]
    printed = {}
    for block in blocks(ROOT / "docs/tutorial.md", "sh"):
        _, command, *words = shlex.split(block)
        status, printed[command], said = run(
            command, *words, *settings * (command in ("train", "evaluate"))
        )
        assert status == 0, said
        if "--review" in words:
            review = esrjax.load_dataset("round2/labels.tps")
            names = [path.name for path in review.paths]
            assert len(names) == 10 and not {*names} & {path.name for path in data.paths[:10]}
            assert esrjax.read_image("round2/contact-sheet.jpg").any()
            corrected = replace(review, points=[truth[name] for name in names])
            esrjax.save_dataset(corrected, "round2/labels.tps", force=True)
            assert "may hold corrections" in run(command, *words, "--force")[2]
    assert "20 records, checked in 2 folds" in esrjax.load("second.esr").origin.history[0]
    assert "Records       20" in printed["evaluate"] and "In real units" in printed["evaluate"]
    rows = rows_of(tmp_path / "measurements.csv")
    lengths = 0.004 * np.linalg.norm(data.points[:, 0] - data.points[:, 5], axis=1)
    errors = abs(np.array([float(row["length_0_5"]) for row in rows]) - lengths)
    assert errors.mean() < 0.03 * lengths.mean()
    assert 0.4 < np.mean([float(row["length_0_5_uncertainty"]) for row in rows]) / errors.mean() < 4
    assert distance(esrjax.load_dataset("measurements.csv").points, data.points) < 2


def test_slips_head_the_list(shapes):
    points = shapes.points.copy()
    points[3, 2] += 9
    points[40, [0, 1]] = points[40, [1, 0]]
    scored = esrjax.cross_validate(replace(shapes, points=points), TINY, key=KEY, folds=2)
    first = {each["record"]: sorted(each["landmarks"]) for each in scored.suspects()[:2]}
    assert first == {"record 3": [2], "record 40": [0, 1]} and not scored.trained_on


def test_uncertainty_is_about_the_error_and_shows_a_covered_corner(model, new_shapes):
    found = esrjax.align_batch(model, new_shapes.images, new_shapes.boxes)
    assert 0.6 < found.uncertainty.mean() / distance(found.points, new_shapes.points) < 1.6
    images = np.array(new_shapes.images)
    for image, (x, y) in zip(images, new_shapes.points[:, 0].astype(int)):
        image[y - 12 : y + 12, x - 12 : x + 12] = np.random.default_rng(x).integers(
            256, size=(1, 24)
        )
    growth = (
        esrjax.align_batch(model, images, new_shapes.boxes).uncertainty / found.uncertainty
    ).mean(0)
    assert growth.argmax() == 0 and growth[0] > 1.3
    doubled = esrjax.align(
        model, images[0].repeat(2, 0).repeat(2, 1), 2 * new_shapes.boxes[0] + 0.5
    )
    single = esrjax.align(model, images[0], new_shapes.boxes[0])
    assert doubled.uncertainty.mean() == pytest.approx(2 * single.uncertainty.mean(), rel=0.3)


def test_review_passes_over_near_copies(model, new_shapes, tmp_path):
    noisy = [
        np.clip(new_shapes.images[0].astype(int) + shade, 0, 255).astype("u1") for shade in range(3)
    ]
    data = on_disk(
        esrjax.Dataset([*noisy, new_shapes.images[1]], new_shapes.points[[0, 0, 0, 1]]),
        tmp_path / "p",
    )
    results = [
        PhotoResult(
            path,
            new_shapes.boxes[:1],
            esrjax.Alignment(points[None], np.ones(1), None, np.full((1, 7), doubt)),
        )
        for path, points, doubt in zip(data.paths, data.points, (3.0, 2.9, 2.8, 1.0))
    ]
    assert most_telling(model, results, 2) == [results[0], results[3]]


@pytest.mark.parametrize("format", ["pts", "dlib", "coco", "csv", "deeplabcut", "yolo", "labelme"])
def test_a_review_reads_back_in_the_format_trained_from(format, run, faces, photo, tmp_path):
    esrjax.save(replace(faces, origin=replace(faces.origin, format=format)), tmp_path / "m.esr")
    write_image(tmp_path / "a.jpg", photo)
    arguments = (
        tmp_path / "a.jpg",
        "--model",
        tmp_path / "m.esr",
        "--review",
        tmp_path / "r",
        "--json",
    )
    _, printed, said = run("align", *arguments)
    review = esrjax.load_dataset(tmp_path / "r")
    assert review.format == format and "Correct the 1 photo" in said and not review.backgrounds
    assert distance(review.points[0], json.loads(printed)["points"]) < 0.02


def test_deeplabcuts_predictions_have_a_likelihood_and_its_labels_none(run, photo, tmp_path):
    covered = photo.copy()
    covered[245:300, 200:330] = 90
    write_image(tmp_path / "a.png", covered)
    for name in ("machine.csv", "CollectedData_me.csv"):
        run("align", tmp_path / "a.png", "--out", tmp_path / name, "--format", "deeplabcut")
    *_, axes, values = csv.reader((tmp_path / "machine.csv").read_text("utf-8-sig").splitlines())
    chances = np.array(values[3::3], float)
    assert (
        axes[1:4] == ["x", "y", "likelihood"] and chances[48:].mean() < chances[36:48].mean() - 0.05
    )
    assert "likelihood" not in (tmp_path / "CollectedData_me.csv").read_text("utf-8-sig")
    assert esrjax.load_dataset(tmp_path / "machine.csv").landmarks == 68


def test_each_record_has_its_own_scale(run, model_path, new_shapes, tmp_path):
    data = on_disk(new_shapes[:2], tmp_path / "p")
    labels = replace(data, boxes=new_shapes.boxes[:2], notes=({"SCALE": "0,5"}, {"SCALE": "2"}))
    esrjax.save_dataset(labels, tmp_path / "a.csv")
    _, printed, _ = run(
        "align", tmp_path / "a.csv", "--model", model_path, "--length", "0,1", "--json"
    )
    for line, scale in zip(map(json.loads, printed.splitlines()), (0.5, 2), strict=True):
        assert line["length_0_1"] == pytest.approx(scale * distance(*line["points"][:2]), rel=1e-2)
    scored = esrjax.evaluate(esrjax.load(model_path), labels, normaliser="pixels")
    assert scored.summary()["mean_in_units"] == pytest.approx(np.mean(scored.errors * (0.5, 2)))
    assert "positive" in run("align", data.paths[0], "--scale", "-1")[2]


def test_later_labels_replace_earlier_ones_and_names_are_matched(shapes):
    names = tuple("abcdefg")
    old = replace(shapes[:3], landmark_names=names)
    new = esrjax.Dataset(
        shapes.images[2:4], shapes.points[2:4, ::-1] + 1, landmark_names=names[::-1]
    )
    both = esrjax.merge_datasets(old, new)
    np.testing.assert_array_equal(
        both.points, shapes.points[:4] + np.array([0, 0, 1, 1])[:, None, None]
    )
    assert both.boxes is None


@pytest.mark.parametrize(
    ("choice", "expected"), [("1-2", [1, 2]), (" Left Eye , 0,0", [2, 0]), (["tail", 0], [1, 0])]
)
def test_choosing_landmarks(choice, expected):
    assert chosen_landmarks(choice, ("nose", "tail", "left_eye"), 3) == expected


@pytest.mark.parametrize("choice", ["3", "nosey", "", "-1"])
def test_a_bad_choice_of_landmarks(choice):
    with pytest.raises(esrjax.InputError, match="landmark"):
        chosen_landmarks(choice, ("nose", "tail", "left_eye"), 3)


def test_a_five_point_face_model_keeps_its_scheme(faces, photo, tmp_path):
    rng, whole = np.random.default_rng(0), esrjax.align(faces, photo).points
    boxes = np.array([170, 150, 360, 335]) + rng.normal(0, 5, (24, 4))
    data = esrjax.Dataset([photo] * 24, [whole] * 24, boxes)
    config = TINY.replace(detector=None, box_pixels=48)
    esrjax.save(esrjax.train(data, config, key=KEY, landmarks="36,39,42,45,33"), tmp_path / "m.esr")
    model = esrjax.load(tmp_path / "m.esr")
    assert model.scheme.mirror == (3, 2, 1, 0, 4) and "FairFace" in model.detector.terms
    found = esrjax.align(model, photo).points
    assert distance(found, whole[[36, 39, 42, 45, 33]]) < 5
    crops = (
        esrjax.aligned_crop(photo, found, 32, scheme=model.scheme),
        esrjax.aligned_crop(photo, whole, 32),
    )
    assert np.corrcoef(np.reshape(crops, (2, -1)))[0, 1] > 0.85
    assert esrjax.evaluate(model, data).normaliser == "inter-pupil"


class Camera:
    """Shows a face in all but its third frame, until the user presses Ctrl-C."""

    def __init__(self, photo):
        self.frames = [photo[::2, ::2, ::-1] * np.uint8(index != 2) for index in range(5)]

    def read(self):
        if not self.frames:
            raise KeyboardInterrupt
        return True, self.frames.pop(0)

    def isOpened(self):
        return True

    def get(self, _):
        return 30

    def release(self):
        self.frames = []


def test_a_cameras_table_has_every_frame(run, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(video.cv2, "VideoCapture", lambda number: Camera(photo))
    assert run("track", 0, "--out", tmp_path / "a.csv", "--pose")[0] == 0
    rows = rows_of(tmp_path / "a.csv")
    assert [(row["frame"], row["id"]) for row in rows] == list(
        zip("01234", ["0", "0", "", "0", "0"])
    )
    assert float(rows[0]["30_uncertainty"]) > 0 and abs(float(rows[0]["yaw"])) < 10
    run("track", 0, "--out", tmp_path / "b.csv", "--format", "deeplabcut")
    values = np.genfromtxt(tmp_path / "b.csv", delimiter=",", skip_header=3)
    assert values.shape == (5, 1 + 3 * 68) and np.isnan(values[:, 1]).tolist() == [0, 0, 1, 0, 0]


def test_a_review_of_some_landmarks_joins_the_whole_set(shapes):
    part = esrjax.Dataset(shapes.images[2:4], shapes.points[2:4, [5, 1]])
    old = replace(shapes[:2], backgrounds=shapes.images[3:5])
    both = esrjax.merge_datasets(old, part, landmarks="5,1")
    np.testing.assert_array_equal(both.points[:, [5, 1]], shapes.points[:4, [5, 1]])
    assert both.known.sum() == 18 and len(both.backgrounds) == 1


def test_an_animal_keeps_its_columns(model, new_shapes):
    def seen(*ids):
        return [Tracked(n, new_shapes.boxes[0], np.full((7, 2), float(n)), 1.0) for n in ids]

    table = deeplabcut_table([seen(0), seen(1), seen(0, 1)], model).decode().splitlines()
    values = np.genfromtxt(table[4:], delimiter=",")
    np.testing.assert_array_equal(values[:, [1, 22]], [[0, np.nan], [np.nan, 1], [0, 1]])
