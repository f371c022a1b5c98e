"""No command loses what the user had, or what it has computed."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import esrjax
from esrjax.data.images import write_image
from tests.helpers import disk_that_fills_at, distance


@pytest.fixture(scope="module")
def head(photo):
    return cv2.resize(photo[60:440, 100:440], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_writing_among_records_keeps_the_others(folder, tmp_path):
    data, out = esrjax.load_dataset(folder), tmp_path / "out"
    esrjax.save_dataset(data[[0, 0, 1]], out)
    lines = (out / "boxes.csv").read_text("utf-8-sig").splitlines()
    (out / "boxes.csv").write_text("\n".join(f"{line},checked" for line in lines))
    esrjax.save_dataset(data[[0, 2]], out, force=True)
    written = esrjax.load_dataset(out)
    assert (
        written.names == data.names[:3]
        and (out / "boxes.csv").read_text("utf-8").count("checked") == 2
    )
    np.testing.assert_allclose(written.boxes, data.boxes[:3], atol=1e-3)


def test_another_photo_of_the_same_name_is_not_overwritten(folder, tmp_path):
    data, out = esrjax.load_dataset(folder), tmp_path / "out"
    esrjax.save_dataset(data[:1], out)
    other = replace(data[1:2], images=[data.images[1].rename(tmp_path / "SHAPE000.png")])
    for _ in range(2):
        esrjax.save_dataset(other, out, force=True)
    written = esrjax.load_dataset(out)
    assert [p.read_bytes() for p in written.paths] == [
        p.read_bytes() for p in (*other.paths, data.paths[0])
    ]
    np.testing.assert_allclose(written.points, data.points[[1, 0]], atol=1e-3)


def test_a_folder_that_cannot_be_written_whole_is_left_as_it_was(folder, tmp_path):
    data, out = esrjax.load_dataset(folder), tmp_path / "out"
    esrjax.save_dataset(replace(data[:2], boxes=None), out)
    before, moved = contents(out), replace(data, points=data.points + 1)
    with pytest.raises(esrjax.InputError, match="without boxes"):
        esrjax.save_dataset(moved[1:], out, force=True)
    with disk_that_fills_at(2000), pytest.raises(OSError, match="shape"):
        esrjax.save_dataset(moved, out, force=True)
    assert contents(out) == before


def test_fewer_faces_leave_no_stale_files(run, head, tmp_path):
    write_image(photo := tmp_path / "two.png", np.hstack([head, head]))
    outputs = "--out", tmp_path / "set", "--crops", tmp_path / "crops"
    assert run("align", photo, *outputs)[0] == 0 and len(contents(tmp_path / "crops")) == 2
    assert run("align", photo, *outputs, "--box", "35,45,130,138", "--force")[0] == 0
    assert set(contents(tmp_path / "crops")) == {"two.face1.png"}
    assert set(contents(tmp_path / "set")) == {"two.png", "two.pts", "boxes.csv"}
    assert "labelled photos" in run("align", photo, "--draw", tmp_path / "set", "--force")[2]


@pytest.mark.parametrize("gaps", [0, 2])
def test_placed_points_stay_unless_replaced(run, model_path, folder, gaps):
    data = esrjax.load_dataset(folder)
    placed = (data.points + 3).round(2)
    placed[0, :gaps] = np.nan
    esrjax.save_dataset(replace(data, points=placed), folder / "a.csv")
    arguments = "align", folder / "a.csv", "--model", model_path, "--out", folder / "b.csv"
    assert run(*arguments, "--draw", folder.parent / "drawn")[0] == 0
    assert len(contents(folder.parent / "drawn")) == (1 if gaps else 6)
    filled = esrjax.load_dataset(folder / "b.csv").points
    np.testing.assert_array_equal(filled, np.where(np.isnan(placed), filled, placed))
    np.testing.assert_allclose(filled[0, :gaps], data.points[0, :gaps], atol=2.5)
    assert run(*arguments, "--replace", "--force")[0] == 0
    assert distance(esrjax.load_dataset(folder / "b.csv").points, data.points) < 2


def test_one_labelled_row_shows_that_y_runs_upward(run, model_path, folder):
    data = esrjax.load_dataset(folder)
    points = np.where(np.arange(6)[:, None, None] == 0, data.points, np.nan)
    esrjax.save_dataset(replace(data, points=points), folder / "a.csv", y_up=True)
    arguments = "align", folder / "a.csv", "--model", model_path, "--out", folder / "b.csv"
    status, _, err = run(*arguments)
    assert status == 1 and "Pass --y-up" in err and not (folder / "b.csv").exists()
    assert run(*arguments, "--y-up")[0] == 0
    assert distance(esrjax.load_dataset(folder / "b.csv", y_up=True).points, data.points) < 2


def test_a_reader_that_leaves_costs_no_file(model_path, folder, tmp_path):
    command = [sys.executable, "-m", "esrjax", "align", folder, "--model", model_path]
    command += ["--boxes", folder / "boxes.csv", "--out", tmp_path / "all.csv"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    process.stdout.close()
    assert process.wait() == 0 and len(esrjax.load_dataset(tmp_path / "all.csv")) == 6
