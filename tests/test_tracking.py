import json

import cv2
import jax
import numpy as np
import pytest

import esrjax
from esrjax.data.video import read_video, write_video
from esrjax.tracking.step import Track
from tests.helpers import distance


@pytest.fixture(scope="module")
def head(photo):
    return cv2.resize(photo[60:440, 100:440], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def scene(head, *places):
    canvas = np.full((320, 640, 3), 70, np.uint8)
    for x, y in places:
        canvas[y : y + head.shape[0], x : x + head.shape[1]] = head
    return canvas


def test_a_still_face_is_steadier_than_its_fits(faces, head):
    rng, tracker = np.random.default_rng(0), esrjax.Tracker(faces)
    frames = np.clip(scene(head, (50, 50)) + rng.normal(0, 4, (40, 320, 640, 1)), 0, 255).astype(
        "u1"
    )
    tracked = np.array([tracker.update(frame)[0].points for frame in frames])[10:]
    raw = esrjax.align_batch(faces, frames, [tracker.update(frames[0])[0].box] * 40).points
    assert distance(tracked[1:], tracked[:-1]) < distance(raw[1:], raw[:-1]) / 4


@pytest.mark.parametrize("jump", [3, 15, 40, 300])
def test_a_sudden_move_is_followed_within_two_frames(faces, head, jump):
    tracker = esrjax.Tracker(faces)
    (before,) = [tracker.update(scene(head, (50, 50))) for _ in range(5)][-1]
    (after,) = [tracker.update(scene(head, (50 + jump, 50))) for _ in range(2)][-1]
    assert after.id == before.id and distance(after.points - (jump, 0), before.points) < 1.5


def test_faces_keep_their_numbers(faces, head):
    tracker, seen = esrjax.Tracker(faces, detect_every=4), {}
    for frame in range(24):
        left = [] if 8 <= frame < 12 else [(10 + 3 * frame, 20)]
        right = [(450 - 3 * frame, 100)] if frame >= 3 else []
        found = tracker.update(scene(head, *left, *right))
        for face in found:
            seen.setdefault(face.id, set()).add(bool(face.points[30, 0] > 320))
    assert seen == {0: {False}, 1: {True}} and len(found) == 2


def test_the_step_runs_under_scan(model, new_shapes):
    crop = esrjax.crop(model, new_shapes.images[0], new_shapes.boxes[0])
    start = Track.at(np.float32(new_shapes.points[0] + 4), np.float32(1))

    def step(track, pixels):
        return esrjax.track_step(model, track, pixels, np.float32(crop.corner), crop.step), None

    end, _ = jax.lax.scan(step, start, np.array([crop.pixels] * 4))
    assert distance(end.points, new_shapes.points[0]) < 2


def test_the_command(run, head, tmp_path):
    with write_video(tmp_path / "in.avi", 10) as write:
        for frame in range(6):
            write(scene(head, (20 + 5 * frame, 40)))
    status, out, _ = run("track", tmp_path / "in.avi", "--json", "--draw", tmp_path / "out.mp4")
    lines = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and [(line["frame"], line["id"]) for line in lines] == [
        (n, 0) for n in range(6)
    ]
    assert len(list(read_video(tmp_path / "out.mp4")[0])) == 6
    (tmp_path / "bad.mp4").write_text("nothing")
    assert run("track", tmp_path / "bad.mp4", "--draw", tmp_path / "never.mp4")[0] == 1
    assert len(list(tmp_path.iterdir())) == 3


def test_aligned_crops_are_upright(run, faces, photo, tmp_path):
    from esrjax.data.images import write_image

    tilted = cv2.warpAffine(photo, cv2.getRotationMatrix2D((260, 240), 20, 1), (512, 600))
    write_image(tmp_path / "a.png", tilted)
    assert (
        run(
            "align", tmp_path / "a.png", "--crops", tmp_path / "crops", "--out", tmp_path / "a.json"
        )[0]
        == 0
    )
    points = esrjax.align(faces, tmp_path / "crops" / "a.face1.png").points
    eyes = [points[36:42].mean(axis=0), points[42:48].mean(axis=0)]
    assert distance(eyes, [(92, 98), (163, 98)]) < 4
    assert esrjax.load_dataset(tmp_path / "a.json").points.shape == (1, 68, 2)
