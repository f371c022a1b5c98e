import json
import shutil
import subprocess

import cv2
import jax
import numpy as np
import pytest

import esrjax
from esrjax.data.video import read_video, write_video
from tests.helpers import disk_that_fills_at, distance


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


@pytest.mark.parametrize("step", [1, 2, 4])
def test_a_small_step_is_followed_within_four_frames(faces, head, step):
    rng, tracker = np.random.default_rng(0), esrjax.Tracker(faces)
    frames = [
        scene(head, (50 + step * (n >= 20), 50)) + rng.normal(0, 3, (320, 640, 1))
        for n in range(24)
    ]
    points = np.array([tracker.update(np.clip(frame, 0, 255))[0].points for frame in frames])
    assert (points[23] - points[19]).mean(axis=0)[0] > 0.9 * step
    assert distance(points[10:20], points[9:19]) < 0.15


def test_errors_do_not_add_up(model, new_shapes):
    errors = []
    for image, truth, box in zip(new_shapes.images[:8], new_shapes.points, new_shapes.boxes):
        tracker = esrjax.Tracker(model)
        for time in range(80):
            motion = cv2.getRotationMatrix2D((48, 48), 8 * np.sin(time / 9), 1)
            frame = cv2.warpAffine(image, motion, (96, 96), borderMode=cv2.BORDER_REPLICATE)
            (found,) = tracker.update(frame, None if time else [box])
            fits = found.points, esrjax.align(model, frame, box).points
            errors.append([distance(fit, cv2.transform(truth[None], motion)) for fit in fits])
    tracked, alone = np.mean(errors, axis=0)
    assert tracked < 1.05 * alone


@pytest.mark.parametrize(("place", "wait", "number"), [(20, 20, 0), (450, 20, 1), (20, 70, 1)])
def test_a_number_passes_only_to_what_can_be_the_same(faces, head, place, wait, number):
    tracker = esrjax.Tracker(faces, smallest=72)
    for frame in [scene(head, (10, 20))] + [scene(head)[:80, :80]] * wait:
        tracker.update(frame)
    assert [face.id for face in tracker.update(scene(head, (place, 20)))] == [number]


def test_a_face_that_returns_late_is_found_soon(faces, head):
    tracker, both = esrjax.Tracker(faces, smallest=72), scene(head, (10, 20), (450, 20))
    for frame in [both] + [scene(head, (10, 20))] * 65:
        tracker.update(frame)
    assert [len(tracker.update(both)) for _ in range(3)][-1] == 2


def test_missed_frames_are_reported(run, model_path, new_shapes, tmp_path):
    image = np.dstack([new_shapes.images[0]] * 3)
    with write_video(tmp_path / "in.avi", 10) as write:
        for frame in [image] * 2 + [0 * image] * 70 + [image] * 3 + [0 * image]:
            write(frame)
    status, out, err = run(
        "track", tmp_path / "in.avi", "--model", model_path, "--box", "19,19,77,77"
    )
    assert (status, len(out.splitlines())) == (0, 5) and "71 of 76" in err and "2-71, 75." in err


def grainy_video(path, frames=40):
    with write_video(path, 10) as write:
        for frame in np.random.default_rng(0).integers(0, 256, (frames, 64, 64, 3), np.uint8):
            write(frame)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["v.avi", "v.mkv"])
def test_a_video_that_is_cut_short_is_named(name, tmp_path, caplog):
    content = grainy_video(path := tmp_path / name, 100)
    assert len(list(read_video(path)[0])) == 100 and not caplog.text
    path.write_bytes(content[: len(content) * 93 // 100])
    assert f"after {len(list(read_video(path)[0]))} of about 100 frames" in caplog.text


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="it takes ffmpeg to write such files")
@pytest.mark.parametrize("name", ["v.mkv", "v.avi", "v.mp4"])
def test_a_variable_rate_and_longer_sound_are_no_fault(name, tmp_path, caplog):
    command = "ffmpeg -v error -f lavfi -i testsrc=d=4:s=64x64 -f lavfi -i sine=d=5 -vsync vfr -vf"
    subprocess.run(
        [*command.split(), "select='lt(n,30)+not(mod(n,7))'", tmp_path / name], check=True
    )
    assert len(list(read_video(tmp_path / name)[0])) == 40 and not caplog.text


@pytest.mark.parametrize("name", ["v.mp4", "v.avi", "v.mkv"])
@pytest.mark.parametrize("lacking", [20, 30_000])
def test_a_full_disk_leaves_the_old_video(name, lacking, tmp_path):
    good = grainy_video(tmp_path / name)
    with disk_that_fills_at(len(good) - lacking), pytest.raises(esrjax.InputError, match="disk"):
        grainy_video(tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [good]


def test_the_step_runs_under_scan(model, new_shapes):
    crop = esrjax.crop(model, new_shapes.images[0], new_shapes.boxes[0])
    start = esrjax.Track.at(np.float32(new_shapes.points[0] + 4), np.float32(1))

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
    written = esrjax.load_dataset(tmp_path / "a.json").points[0]
    assert distance(written, esrjax.align(faces, tilted).points) < 1
