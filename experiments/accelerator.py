"""Training, alignment, OMP and INMF on JAX's default device, beside the time to move their bytes.

A floor is the bytes that a job must read at the least, over the bandwidth of a plain copy.
"""

from collections.abc import Callable
from dataclasses import replace

import face_sets
import jax
import numpy as np
from common import Setup, print_table, run_parts, seconds

import compress
import esrjax
import nmf
from esrjax._base.compilation import compile_for, map_crops
from esrjax.training.run import Run

KEY = jax.random.key(0)


def timed(job: Callable[[], object]) -> tuple[float, float]:
    """The seconds of compilation, and of a run after it."""
    first, *later = (seconds(lambda: jax.block_until_ready(job())) for _ in range(4))
    return max(first - min(later), 0), min(later)


def jobs(setup: Setup) -> None:
    block, add_one = jax.numpy.ones(2**27, "f4"), jax.jit(lambda x: x + 1)
    bandwidth = 2 * block.nbytes / timed(lambda: add_one(block))[1]

    faces, config = setup.faces("train"), esrjax.Config()
    run = Run.start(esrjax.examples(faces, config), config, KEY)
    samples = np.prod(run.state.shapes.shape[:2])
    blocks = config.ferns_per_stage // config.ferns_per_block
    # The features once for the covariance and once a block; the residuals twice a fern.
    floats = config.probes * (1 + blocks) + 2 * config.rank * config.ferns_per_stage
    training_bytes = config.stages * (run.examples.crops.nbytes + 4 * samples * floats)

    model, images = esrjax.pretrained(), [esrjax.read_image(path) for path in faces.images]
    crops = jax.device_put(
        np.array([esrjax.crop(model, *pair).pixels for pair in zip(images, faces.boxes)] * 4)
    )
    predict = compile_for("crops", lambda m, x: map_crops(lambda one: esrjax.predict(m, one), x))

    leaves = jax.random.normal(KEY, (16_000, 136))
    atoms = compress.sample_dictionary(leaves, 512, key=KEY)
    pixels, labels = face_sets.load(setup.data, "pie")
    features = esrjax.face_features(pixels)
    work = {
        "`train`, `default`, decoding aside": (
            lambda: esrjax.train(replace(faces, images=images), key=KEY),
            training_bytes,
        ),
        "Its stages alone": (
            lambda: [report for _, report in run.stages()],
            training_bytes,
        ),
        f"`predict`, {len(crops):,} crops on the device": (
            lambda: predict(model, crops),
            crops.nbytes,
        ),
        f"`align_batch`, {len(images):,} images": (
            lambda: esrjax.align_batch(model, images, faces.boxes),
            crops.nbytes / 4,
        ),
        "OMP of 16,000 leaves": (lambda: compress.omp(leaves, atoms, 5), 5 * leaves.nbytes),
        "INMF of PIE": (
            lambda: nmf.add_samples({}, features, labels, key=KEY),
            2 * nmf.Settings().iterations * features.nbytes,
        ),
    }
    rows = [
        [name, *(f"{t:.3f} s" for t in timed(job)), f"{size / bandwidth:.4f} s"]
        for name, (job, size) in work.items()
    ]
    print(f"{jax.devices()[0].device_kind}: a copy moves {bandwidth / 1e9:.0f} GB a second")
    print_table(["", "Compilation", "Time", "Floor"], rows)


if __name__ == "__main__":
    run_parts(__doc__, jobs)
