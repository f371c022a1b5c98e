from dataclasses import replace

import numpy as np
import pytest

import esrjax
from esrjax.training.memory import rooms_in
from esrjax.training.planning import plan_for
from tests.synthetic import strewn_shapes


def planned(data, boxes=None, **settings):
    plan = plan_for(data, esrjax.Config(**settings), boxes)
    return plan.source, plan.detector, plan.frames is not None, plan.handed, plan.turn


@pytest.mark.parametrize(
    ("boxed", "options", "expected"),
    [
        (False, {}, ("image", "none", False, False, 15)),
        (False, {"detector": True}, ("detector", "own", True, False, 15)),
        (False, {"boxes": "detector"}, ("detector", "own", True, False, 15)),
        (False, {"turn": 90}, ("detector", "own", True, False, 90)),
        (False, {"mirror": True}, ("detector", "own", True, True, 15)),
        (True, {}, ("given", "own", False, False, 15)),
        (True, {"detector": False}, ("given", "none", False, False, 15)),
        (True, {"turn": 180}, ("detector", "own", True, False, 180)),
    ],
)
def test_an_object_that_fills_its_image(shapes, boxed, options, expected):
    assert planned(shapes if boxed else replace(shapes, boxes=None), **options) == expected


def test_objects_that_move_or_turn_get_a_detector(shapes):
    assert planned(strewn_shapes(20)) == ("detector", "own", True, True, 180)
    corners = np.random.default_rng(0).integers(0, 200, (len(shapes), 1, 2))
    moving = esrjax.Dataset([np.zeros((300, 300), np.uint8)] * 100, shapes.points + corners)
    assert planned(moving) == ("detector", "own", True, False, 15)
    assert planned(replace(moving, points=moving.points[:, :1]))[:3] == ("detector", "own", True)


def test_faces_get_the_bundled_detector_unless_told_otherwise(faces, photo):
    data = esrjax.Dataset([photo] * 3, [100 * np.asarray(faces.mean_shape) + 200] * 3)
    assert planned(data)[:3] == ("detector", "open", False)
    assert planned(data, detector=True)[:3] == ("detector", "own", True)


def test_the_whole_image_cannot_be_turned(shapes):
    with pytest.raises(esrjax.InputError, match="turn"):
        planned(shapes, "image", turn=30)


def test_a_containers_limit_is_seen(tmp_path):
    for name, text in {
        "proc/self/cgroup": "0::/jobs/one\n",
        "sys/fs/cgroup/jobs/one/memory.max": "max\n",
        "sys/fs/cgroup/jobs/memory.max": "90000000000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (room,) = rooms_in(tmp_path)
    assert 60e9 < room < 90e9
