import json
import os
import subprocess
import sys

import numpy as np
import pytest

import esrjax
from tests.helpers import distance, write_pts_folder

TINY = "stages=5 ferns_per_stage=24 depth=4 probes=96 rank=10 block=8"
TINY += " least_images=0 least_samples=1500 detector=false"


def test_train_then_evaluate(run, shapes, folder, tmp_path):
    training, model = write_pts_folder(shapes, tmp_path / "train"), tmp_path / "m.esr"
    settings = [part for setting in TINY.split() for part in ("--set", setting)]
    status, out, err = run("train", training, "--out", model, *settings)
    assert (status, out) == (0, "")
    assert "Stage 2 of 5, validation error" in err and "s left" in err

    plot, worst = tmp_path / "curve.png", tmp_path / "worst.jpg"
    status, out, _ = run("evaluate", model, folder, "--json", "--plot", plot, "--worst", worst)
    figures = json.loads(out)
    assert status == 0 and figures["mean"] < 3 and len(figures["by_landmark"]) == 7
    assert esrjax.read_image(plot).std() > 0 and esrjax.read_image(worst).std() > 0
    assert "Trained on    100 of these" in run("evaluate", model, training)[1]


def test_a_bad_output_fails_before_training(run, folder, tmp_path):
    (tmp_path / "old.esr").write_text("precious")
    cases = {
        (tmp_path / "old.esr",): "--force",
        (tmp_path / "nowhere" / "m.esr",): "does not exist",
        (tmp_path,): "is a folder",
        (folder / "boxes.csv", "--force"): "is an input",
    }
    for arguments, message in cases.items():
        status, _, err = run("train", folder, "--out", *arguments)
        assert status == 1 and message in err and "Stage" not in err
    assert (tmp_path / "old.esr").read_text() == "precious"


def test_align_goes_on_past_a_bad_image(run, model_path, folder, new_shapes, tmp_path):
    (folder / "shape001.png").write_bytes((folder / "shape001.png").read_bytes()[:2000])
    arguments = "--model", model_path, "--boxes", folder / "boxes.csv", "--draw", tmp_path / "drawn"
    status, out, err = run("align", folder, "--json", *arguments)
    lines = [json.loads(line) for line in out.splitlines()]
    assert status == 1 and "shape001.png" in err
    assert [list(line) for line in lines] == [
        ["image", "box", "points", "confidence", "uncertainty"]
    ] * 5
    assert distance([line["points"] for line in lines], new_shapes.points[[0, 2, 3, 4, 5]]) < 2
    drawn = esrjax.read_image(tmp_path / "drawn" / "shape000.png", colour=True).astype(int)
    x, y = np.round(lines[0]["points"][0]).astype(int)
    assert drawn[y, x, 0] - drawn[y, x, 2] > 100


def test_align_never_draws_over_its_input(run, model_path, folder):
    arguments = "--model", model_path, "--box", "19,19,77,77", "--draw", folder, "--force"
    status, _, err = run("align", folder, *arguments)
    assert status == 1 and "is an input" in err


def test_align_asks_for_boxes(run, model_path, folder):
    status, _, err = run("align", folder, "--model", model_path)
    assert status == 1 and "--boxes" in err


def test_info(run, model_path):
    assert "For tests only." in run("info", model_path)[1]
    assert json.loads(run("info", model_path, "--json")[1])["bytes"] == model_path.stat().st_size


def test_the_command_line_keeps_its_compilations(model_path, folder, tmp_path):
    command = [sys.executable, "-m", "esrjax", "align", folder / "shape000.png"]
    command += ["--model", model_path, "--box", "19,19,77,77"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(command, check=True, env=environment, capture_output=True)
    assert list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import esrjax.cli", "jax numpy cv2"),
        ("from esrjax import train, align", "dlib matplotlib sklearn optax orbax pywt onnx"),
        ("import compress", "esrjax nmf"),
        ("import esrjax.cascade.prediction", "cv2 esrjax.training esrjax.data esrjax.recognition"),
    ],
)
def test_imports_stay_light(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(absent.split()) & set(loaded)


def test_align_keeps_labels_and_does_the_readable_records(run, model_path, folder, tmp_path):
    status, _, err = run("align", folder, "--model", model_path, "--out", folder, "--force")
    assert status == 1 and "holds labels" in err
    rows = "image,left,top,right,bottom,x0,y0,hidden\n"
    rows += "shape000.png,19,19,77,77,,,no\ngone.png,19,19,77,77,,,\n"
    columns = ",".join(f"x{n},y{n}" for n in range(7))
    (folder / "a.csv").write_text(rows.replace("x0,y0", columns).replace(",,,", "," * 15))
    status, _, err = run(
        "align", folder / "a.csv", "--model", model_path, "--out", tmp_path / "a.json"
    )
    assert status == 1 and "gone.png" in err
    assert esrjax.load_dataset(tmp_path / "a.json").known.tolist() == [[True] * 7]
