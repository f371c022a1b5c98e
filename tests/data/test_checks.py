import json
from dataclasses import replace

import numpy as np
import pytest

import esrjax
from esrjax.data.checks import check_for_training, problems


def test_each_slip_is_named(new_shapes):
    assert not any(problems(new_shapes).values())
    points, images = new_shapes.points.copy(), list(new_shapes.images)
    points[3] += (60, 0)
    points[5, 2] = (2, 2)
    points[7, [1, 4]] = points[7, [4, 1]]
    points[9, :, 0] = 95 - points[9, :, 0]
    images[11], points[11] = images[10].copy(), points[10] + 0.3
    found = problems(replace(new_shapes, images=images, points=points))
    assert [entry.split(":")[0] for entry in found["outside"]] == ["record 3"]
    assert found["far_from_the_rest"] == ["record 5: most of all landmark 2"]
    assert found["swapped"] == [
        "record 7: landmarks 1 and 4 are exchanged",
        "record 9: the object faces the other way",
    ]
    assert found["duplicates"] == ["record 11 repeats record 10"]


def test_exchanged_sides_of_a_face(faces, photo):
    from esrjax.geometry.schemes import IBUG_68

    points = esrjax.align(faces, photo).points + np.random.default_rng(0).normal(0, 2, (20, 68, 2))
    points[4] = points[4, list(IBUG_68.mirror)]
    found = problems(esrjax.Dataset([photo] * 20, points))
    assert found["swapped"] == ["record 4: left and right are exchanged"]


def test_the_command(run, folder, tmp_path):
    assert run("info", folder, "--draw", tmp_path / "sample.png")[0] == 0
    assert esrjax.read_image(tmp_path / "sample.png").std() > 10
    (folder / "shape002.png").write_bytes(b"nothing")
    assert "shape002.png" in json.loads(run("info", folder, "--json")[1])["unreadable"][0]


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (np.s_[3, 2], (500, 40), "far outside.*record 3: landmark 2"),
        (np.s_[3, 2], (0, 0), "missing point, in record 3: landmark 2"),
        (np.s_[:], 0.5, "no coordinate exceeds 1"),
    ],
)
def test_training_stops_at_labels_that_cannot_be_right(shapes, place, value, message):
    points = shapes.points.copy()
    points[place] = value
    with pytest.raises(esrjax.InputError, match=message):
        esrjax.examples(replace(shapes, points=points))


def test_training_names_exchanged_landmarks(shapes, caplog):
    points = shapes.points.copy()
    points[3, [1, 4]] = points[3, [4, 1]]
    check_for_training(replace(shapes, points=points))
    assert "record 3: landmarks 1 and 4 are exchanged" in caplog.text
