"""The training run that the golden checkpoints belong to. Integers keep its images the same."""

import jax
import numpy as np

import esrjax

CORNERS = 12 + np.arange(24).reshape(12, 2) ** 2 % 11
ROWS, COLUMNS = np.indices((48, 48))
IMAGES = [
    np.uint8(40 + 160 * ((x <= COLUMNS) & (y <= ROWS)) + i) for i, (x, y) in enumerate(CORNERS)
]
DATA = esrjax.Dataset(IMAGES, CORNERS[:, None] + [[0, 0], [16, 0]], [(8, 8, 40, 40)] * 12)
CONFIG = esrjax.Config(
    stages=3,
    ferns_per_stage=2,
    depth=2,
    probes=32,
    rank=2,
    mirror=False,
    detector_steps=2,
    least_images=0,
    least_samples=200,
    shrinkage=10.0,
    ridge=0.05,
    folds=0,
    rarity=0.0,
)


def train(out, on_stage):
    return esrjax.train(DATA, CONFIG, key=jax.random.key(0), out=out, on_stage=on_stage)
