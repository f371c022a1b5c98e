import os
import socket
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest

import compress
import esrjax
import nmf
from esrjax.models.file import to_bytes
from esrjax.training import preparation
from esrjax.training.run import Run
from tests.helpers import PAPER, SETTINGS, TINY, write_pts_folder
from tests.synthetic import generated_shapes

KEY = jax.random.key(0)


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
        esrjax.train(shapes, TINY.replace(starts_per_image=100_000, probes=8000), key=KEY)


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


def test_the_accelerators_primitives_give_the_same_stage(shapes, monkeypatch):
    framing = preparation.choose_framing(shapes, TINY, "given")
    examples = preparation.cut_examples(shapes, framing, np.random.default_rng(0))[0]
    run = Run.start(examples[:90], examples[90:], framing, TINY, KEY)

    def moved():
        return jax.jit(lambda *a: esrjax.train_stage(*a, TINY, 0.0, key=KEY)[1])(
            run.samples, run.shapes
        )

    expected = moved()
    monkeypatch.setattr("esrjax._base.compilation.on_cpu", lambda: False)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda x, *, cpu, default: default(x))
    before, after = (np.abs(s - run.samples.truth[:, None]).mean() for s in (expected, moved()))
    assert after == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_everything_lowers_for_accelerators(
    platform, model, sparse_model, paper_model, shapes, monkeypatch
):
    from esrjax.inference.alignment import _batch_predictor
    from esrjax.inference.tracking.step import Track
    from esrjax.learning.gaps import fill_gaps
    from esrjax.learning.samples import Population
    from esrjax.learning.shapes import mean_shape
    from esrjax.shrinking import coding, refinement
    from esrjax.training import calibration as confidence

    examples = preparation.cut_examples(shapes[:8], model.framing, np.random.default_rng(0))[0]
    run = Run.start(examples, examples[:0], model.framing, TINY.replace(least_samples=0), KEY)
    samples, starts, crop, rows = run.samples, run.shapes, examples.crops[0], np.ones((9, 6), "f4")
    features, poses = np.ones((8, 8, 110), "f4"), np.ones((8, 8, 2), "f4")
    monkeypatch.setattr("esrjax._base.compilation.on_cpu", lambda: False)
    jobs = [
        *(
            partial(esrjax.train_stage, samples, starts, c, 0.5, key=KEY)
            for c in (TINY, PAPER, TINY.replace(leaves="sparse"))
        ),
        *(partial(esrjax.predict, m, crop) for m in (model, sparse_model, paper_model)),
        *(
            partial(coding.recode, model, coding.Coding(method, 8, 3), key=KEY)
            for method in ("pca", "sparse")
        ),
        *(
            partial(
                refinement._refine_stage,
                m.stage(0),
                m.stage(0),
                samples,
                starts,
                features,
                poses,
                TINY,
                KEY,
            )
            for m in (model, sparse_model)
        ),
        lambda: coding.distortion(*[coding.expanded(model.stages, model.stages)] * 2),
        partial(_batch_predictor().__wrapped__, model, examples.crops, run.samples.counted, None),
        partial(confidence._observer().__wrapped__, model, examples.crops, run.samples.counted),
        partial(confidence._regress, rows, rows.astype("i4"), rows[:, :2], rows[:, :2], 2, 4),
        partial(
            esrjax.track_step, model, Track.at(model.mean_shape, 1.0), crop, np.zeros(2, "f4"), 1.0
        ),
        partial(fill_gaps, examples.truth, np.ones((8, 7), bool), Population(np.ones(8, bool))),
        partial(mean_shape, examples.truth),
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
