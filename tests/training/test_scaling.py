import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest

import compress
import esrjax
import nmf
from esrjax import learning
from esrjax._base import compilation
from esrjax.learning import detection, steps
from esrjax.models.file import to_bytes
from tests.helpers import KEY, PAPER, SETTINGS, TINY, compilations, write_pts_folder
from tests.synthetic import generated_shapes


def interrupt_at(stage):
    def on_stage(progress):
        if progress.stage == stage:
            raise KeyboardInterrupt

    return on_stage


def test_a_resumed_run_gives_the_same_model(model, shapes, tmp_path):
    (tmp_path := tmp_path / "wings [2024] é%20#{a}").mkdir()
    train = partial(
        esrjax.train, shapes, TINY, key=KEY, terms="For tests only.", out=tmp_path / "m.esr"
    )
    for stage in (2, 5):
        with pytest.raises(KeyboardInterrupt):
            train(on_stage=interrupt_at(stage))
    stages = []
    train(on_stage=stages.append)
    assert not stages and (tmp_path / "m.esr").read_bytes() == to_bytes(model)
    assert list(tmp_path.iterdir()) == [tmp_path / "m.esr"]


def test_another_runs_checkpoint_is_refused(shapes, tmp_path):
    out = tmp_path / "m.esr"
    with pytest.raises(KeyboardInterrupt):
        esrjax.train(shapes, TINY, key=KEY, out=out, on_stage=interrupt_at(1))
    others = {
        "data": (generated_shapes(100, seed=3), TINY, KEY),
        "settings": (shapes, TINY.replace(ridge=3.0), KEY),
        "seed": (shapes, TINY, jax.random.key(1)),
    }
    for what, (data, config, key) in others.items():
        with pytest.raises(esrjax.InputError, match=f"other.* {what}"):
            esrjax.train(data, config, key=key, out=out)
    (notes := tmp_path / "m.esr.checkpoint" / "notes.txt").write_text("mine")
    esrjax.train(shapes, TINY, key=KEY, out=out)
    assert list(notes.parent.iterdir()) == [notes]


def test_a_job_that_cannot_fit_is_told_so(shapes):
    with pytest.raises(esrjax.InputError, match="Lower starts_per_image"):
        esrjax.train(
            shapes, TINY.replace(starts_per_image=100_000, most_samples=10**9, probes=8000), key=KEY
        )


def with_devices(count):
    return os.environ | {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}


def test_two_processes_of_two_devices(model, new_shapes, tmp_path):
    data = write_pts_folder(generated_shapes(101), tmp_path / "data")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        sys.executable,
        "-m",
        "esrjax",
        "train",
        data,
        "--out",
        tmp_path / "m.esr",
        *SETTINGS,
    ]
    command += ["--set", "detector=true", "--set", "detector_steps=100"]
    command += ["--coordinator", address, "--processes", "2", "--process-id"]
    options = {"env": with_devices(2), "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([*command, number], **options) for number in "01"]
    try:
        reports = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], reports
    assert "holds 51 of the 101" in reports[0] and "holds 50 of the 101" in reports[1]
    errors = [esrjax.evaluate(m, new_shapes).mean for m in (esrjax.load(tmp_path / "m.esr"), model)]
    assert errors[0] < 1.2 * errors[1] and not (tmp_path / "m.esr.checkpoint").exists()


ON_THREE_DEVICES = """
import sys, jax, numpy as np, esrjax, nmf
given = np.load(sys.argv[1])
points = esrjax.align_batch(esrjax.load(sys.argv[2]), given["images"], given["boxes"]).points
classes = nmf.add_samples({}, given["images"][:, 40], np.arange(100) % 20, key=jax.random.key(0))
np.savez(sys.argv[1], points=points, bases=[own.bases for own in classes.values()])
"""


def test_alignment_and_inmf_on_several_devices(model, model_path, shapes, tmp_path):
    images, path = np.array(shapes.images), tmp_path / "arrays.npz"
    np.savez(path, images=images, boxes=shapes.boxes)
    subprocess.run(
        [sys.executable, "-c", ON_THREE_DEVICES, path, model_path], env=with_devices(3), check=True
    )
    found = np.load(path)
    np.testing.assert_allclose(
        found["points"], esrjax.align_batch(model, images, shapes.boxes).points, atol=1e-3
    )
    classes = nmf.add_samples({}, images[:, 40], np.arange(100) % 20, key=KEY)
    np.testing.assert_allclose(found["bases"], [own.bases for own in classes.values()], atol=1e-6)


def test_the_accelerators_primitives_give_as_good_a_model(model, shapes, new_shapes, monkeypatch):
    from esrjax.training.run import steps_on

    monkeypatch.setattr(compilation, "on_cpu", lambda: False)
    monkeypatch.setattr(compilation, "_MOST_CROPS", 48)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda x, *, cpu, default: default(x))
    monkeypatch.setattr("esrjax.training.run.steps_on", cache(steps_on.__wrapped__))
    other = esrjax.train(shapes, TINY, key=KEY)
    with compilations() as compiled:
        esrjax.train(generated_shapes(99), TINY, key=KEY)
    monkeypatch.undo()
    assert not compiled
    ours, theirs = (esrjax.evaluate(m, new_shapes) for m in (model, other))
    assert theirs.mean == pytest.approx(ours.mean, rel=0.2)
    assert (
        np.median(esrjax.align_batch(other, new_shapes.images, new_shapes.boxes).confidence) > 0.7
    )


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_everything_lowers_for_accelerators(
    platform, model, sparse_model, paper_model, examples, scenes, faces, monkeypatch
):
    from esrjax.inference.fitting import _batch_predictor
    from esrjax.shrinking import coding, refinement

    state, crop, rows = (
        learning.init(examples, TINY, key=KEY),
        examples.crops[0],
        np.ones((9, 6), "f4"),
    )
    seen = steps.PLAIN.read(state, examples.bare(), model.stage(0).probes)
    monkeypatch.setattr(compilation, "on_cpu", lambda: False)
    # Static parts that no other test has, so that these are traced afresh.
    gappy = replace(examples, has_gaps=True)
    brief = detection.Settings(width=8, depth=1)
    jobs = [
        *(partial(learning.fit, gappy, c, key=KEY) for c in (PAPER, TINY.replace(leaves="sparse"))),
        *(partial(esrjax.predict, m, crop) for m in (model, sparse_model, paper_model)),
        *(
            partial(coding.recode, model, coding.Coding(method, 8, 3), key=KEY)
            for method in ("pca", "sparse")
        ),
        *(
            partial(refinement._refine_stage, m.stage(0), m.stage(0), state, examples, TINY, seen)
            for m in (model, sparse_model)
        ),
        lambda: coding.distortion(*[coding.expanded(model.stages, model.stages)] * 2),
        partial(_batch_predictor().__wrapped__, model, examples.crops, examples.training, 1),
        partial(
            esrjax.track_step,
            model,
            esrjax.Track.at(model.mean_shape, 1.0),
            crop,
            np.zeros(2, "f4"),
            1.0,
        ),
        partial(esrjax.detect, faces.detector, crop),
        lambda: detection.update(detection.init(scenes, brief, key=KEY), scenes, brief),
        partial(compress.omp, rows, rows, 2),
        partial(nmf.plain.fit, rows, 2, key=KEY),
        partial(nmf.plain.encode, rows, rows),
        partial(nmf.inmf.fit, rows, nmf.Settings(starts=2), key=KEY),
    ]
    for job in jobs:
        exported = jax.export.export(
            jax.jit(lambda job=job: jax.tree.leaves(job())), platforms=[platform]
        )()
        assert "lapack" not in exported.mlir_module()
