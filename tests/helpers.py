from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from PIL import Image

from esrjax import Config, load_dataset

SHARED = Path(__file__).parents[2] / "shared" / "data"
GOLDEN = Path(__file__).parent / "golden"
KEY = jax.random.key(0)
TINY = Config(
    stages=5,
    ferns_per_stage=24,
    depth=4,
    probes=96,
    rank=10,
    block=8,
    starts_per_image=8,
    least_images=0,
    least_samples=1500,
    detector=False,
    folds=0,
    rarity=0.0,
)
SETTINGS = [part for name, value in asdict(TINY).items() for part in ("--set", f"{name}={value}")]
PAPER = Config.preset(
    "paper",
    stages=3,
    ferns_per_stage=6,
    depth=3,
    probes=14,
    starts_per_image=5,
    shrinkage=20.0,
    folds=0,
    detector=False,
)


def write_pts_folder(data, folder):
    folder.mkdir()
    rows = ["image,left,top,right,bottom"]
    for index, (image, points, box) in enumerate(zip(data.images, data.points, data.boxes)):
        cv2.imwrite(str(folder / f"shape{index:03}.png"), image)
        lines = "".join(f"{x + 1:.4f} {y + 1:.4f}\n" for x, y in points)
        text = f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n"
        (folder / f"shape{index:03}.pts").write_text(text)
        rows.append(f"shape{index:03}.png," + ",".join(f"{side:.4f}" for side in box))
    (folder / "boxes.csv").write_text("\n".join(rows) + "\n")
    return folder


def write_photo(path, orientation=1, dot=(0, 0)):
    """Stored as 40 wide and 30 high, with one white pixel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.new("L", (40, 30))
    picture.putpixel(dot, 255)
    picture.getexif()[274] = orientation
    picture.save(path, exif=picture.getexif())
    return path


def load(folder, name, text, **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return load_dataset(folder / name, **options)


@contextmanager
def compilations():
    """A list that gains an item for each program compiled."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@contextmanager
def disk_that_fills_at(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def same_arrays(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


def distance(a, b):
    return np.linalg.norm(np.asarray(a) - np.asarray(b), axis=-1).mean()
