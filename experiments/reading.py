"""The time to read 10,000 records of 68 points in each format, each with an image of its own."""

import tempfile
from pathlib import Path

import numpy as np
from common import Setup, print_table, race, run_parts, shown_time

import esrjax

_RECORDS = 10_000
_PLACES = {
    "pts": "pts",
    "dlib": "set.xml",
    "coco": "set.json",
    "tps": "set.tps",
    "csv": "set.csv",
    "deeplabcut": "CollectedData.csv",
    "yolo": "yolo",
    "labelme": "labelme",
}


def write_sets(faces: esrjax.Dataset, folder: Path) -> None:
    many = faces[np.resize(np.arange(len(faces)), _RECORDS)]
    images = [folder / f"{index}.jpg" for index in range(_RECORDS)]
    for image, source in zip(images, many.paths):
        image.symlink_to(source.resolve())
    for kind, place in _PLACES.items():
        esrjax.save_dataset(
            esrjax.Dataset(images, many.points, many.boxes), folder / place, format=kind
        )


def formats(setup: Setup) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_sets(setup.faces("test"), folder := Path(scratch))
        jobs = {k: lambda p=place: esrjax.load_dataset(folder / p) for k, place in _PLACES.items()}
        times = race(jobs, rounds=3)
    print_table(list(times), [list(map(shown_time, times.values()))])


if __name__ == "__main__":
    run_parts(__doc__, formats)
