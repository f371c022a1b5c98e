"""From whole photos of things that lie at any angle, and of either hand."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import esrjax
from esrjax.geometry.boxes import around, moved
from esrjax.models.file import to_bytes
from tests.helpers import KEY, TINY, distance, write_pts_folder
from tests.synthetic import strewn_shapes

CONFIG = TINY.replace(
    detector=None, detector_steps=300, stages=6, least_samples=4000, probes=160, least_images=240
)


@pytest.fixture(scope="module")
def train():
    return partial(esrjax.train, strewn_shapes(60), CONFIG, key=KEY)


@pytest.fixture(scope="module")
def finder(train):
    return train()


@pytest.fixture(scope="module")
def new():
    return strewn_shapes(15, seed=1)


def test_every_object_is_found(finder, new):
    scored = esrjax.evaluate(finder, new, normaliser="pixels")
    assert finder.framing.handed and finder.reads_colour and not finder.origin.failure
    assert min(scored.detection["recall"], scored.detection["precision"]) > 0.85
    assert scored.median < 1.5


def test_what_is_missed_and_invented_is_counted_apart(finder, new):
    before = esrjax.evaluate(finder, new)
    record = new.names.index(before.data.names[0])
    astray = new.points.copy()
    astray[record] += 30
    after = esrjax.evaluate(finder, replace(new, points=astray))
    assert (after.missed, after.invented) == (before.missed + 1, before.invented + 1)
    assert after.mean == pytest.approx(before.errors[1:].mean())


@pytest.mark.parametrize("scale", [1, 1.6])
def test_a_box_may_be_tight_or_loose(finder, new, scale):
    boxes = moved(around(new.points), np.zeros(2), np.full(len(new), scale))
    found = esrjax.align_batch(finder, new.images, boxes).points
    assert np.median(list(map(distance, found, new.points))) < 1.5
    crop = esrjax.crop(finder, new.images[0], boxes[0])
    assert distance(crop.to_image(esrjax.predict(finder, crop.pixels).points), found[0]) < 0.1


def test_a_lost_object_is_found_again(finder, new):
    tracker, image = esrjax.Tracker(finder), new.images[0]
    frames = [image, np.roll(image, 2, axis=1), np.full_like(image, 90), image]
    seen = [tracker.update(frame) for frame in frames]
    assert [[each.id for each in found] for found in seen] == [[0, 1], [0, 1], [], [0, 1]]
    assert distance(seen[1][0].points, seen[0][0].points + np.array([2, 0])) < 0.7


def test_the_commands(run, finder, new, tmp_path):
    folder = write_pts_folder(replace(new, boxes=around(new.points))[:6:2], tmp_path / "data")
    esrjax.save(finder, path := tmp_path / "m.esr")
    assert len(to_bytes(finder)) - len(to_bytes(replace(finder, detector=None))) < 100_000
    assert len(run("align", folder, "--model", path)[1].splitlines()) == 6
    report = json.loads(run("evaluate", path, folder, "--json")[1])
    assert (report["found"], report["missed"], report["invented"]) == (3, 0, 3)
    assert "in colour" in run("info", path)[1]


def test_a_resumed_detector_is_the_same(train, finder, tmp_path):
    def interrupt(done, _):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "m.esr", on_round=interrupt)
    rounds = []
    train(out=tmp_path / "m.esr", on_round=lambda done, _: rounds.append(done))
    assert rounds[0] == 5 and (tmp_path / "m.esr").read_bytes() == to_bytes(finder)
    assert list(tmp_path.iterdir()) == [tmp_path / "m.esr"]


def test_the_detector_outlasts_compression_and_truncation(finder):
    small, _ = esrjax.compress(esrjax.truncate(finder, 4), key=KEY, rank=8)
    assert small.detector.search == finder.detector.search and small.framing == finder.framing
