"""Train the bundled face model, on 300-W's training set alone."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from common import parser

import esrjax
from esrjax.geometry.boxes import around
from esrjax.inference.locating import with_boxes
from esrjax.models.bundled import PATH

TERMS = (
    "For research only. This model was trained on 300-W (iBUG group, Imperial College London), "
    "whose terms forbid commercial use and cover every model made from it."
)
CONFIG = esrjax.Config(depth=4, ferns_per_stage=120, rank=32, bits=4, box_pixels=104)


def with_every_kind_of_box(data: esrjax.Dataset) -> esrjax.Dataset:
    """Each record from its given box, from a tight one, and from the detector's."""
    parts = [data, replace(data, boxes=around(data.points)), with_boxes(data, "detector")]
    return esrjax.Dataset(
        [image for part in parts for image in part.images],
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.boxes for part in parts]),
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=PATH)
    options = arguments.parse_args()
    data = with_every_kind_of_box(esrjax.load_dataset(options.data / "300w/train"))
    model = esrjax.train(data, CONFIG, key=jax.random.key(0), terms=TERMS)
    esrjax.save(model, options.out)
    print(f"{options.out}: {options.out.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
