"""The labelling loop: uncertainty on small sets, slips, and whether review beats chance."""

from dataclasses import replace

import face_measures
import jax
import numpy as np
from common import Setup, print_table, run_parts

import esrjax
from esrjax.inference.photos import align_photos
from esrjax.reporting.review import most_telling

KEY = jax.random.key(0)


def split(data: esrjax.Dataset) -> tuple[esrjax.Dataset, esrjax.Dataset]:
    return data[np.arange(len(data)) % 4 > 0], data[::4]


def uncertainty(setup: Setup) -> None:
    wings, test = split(esrjax.load_dataset(setup.data / "flywings/wings.tps"))
    jobs = {
        "Wings from 10 images": (wings[:10], esrjax.merge_datasets(wings[10:], test)),
        "Wings from 43": (wings, test),
        "Mouse from 87": split(esrjax.load_dataset(setup.data / "mouse")),
    }
    rows = []
    for name, (training, new) in jobs.items():
        scored = esrjax.evaluate(esrjax.train(training, key=KEY), new, normaliser="pixels")
        figures = face_measures.self_knowledge(scored.landmark_errors, scored.result.uncertainty)
        rows.append([name, f"{scored.mean:.2f} px", *(f"{each:.2f}" for each in figures)])
    print_table(["", "Error", "AUC", "Ratio"], rows)


def slips(setup: Setup) -> None:
    """In five wings two landmarks are exchanged, and in five one is put 15 to 30 pixels off."""
    wings, rng = esrjax.load_dataset(setup.data / "flywings/wings.tps"), np.random.default_rng(0)
    points, planted = wings.points.copy(), rng.permutation(len(wings))[:10]
    for record in planted[:5]:
        pair = rng.permutation(wings.landmarks)[:2]
        points[record, pair] = points[record, pair[::-1]]
    for record in planted[5:]:
        shift = rng.uniform(15, 30) * np.exp(2j * np.pi * rng.random())
        points[record, rng.integers(wings.landmarks)] += shift.real, shift.imag
    first = esrjax.cross_validate(replace(wings, points=points), key=KEY).suspects(10)
    found = {each["record"] for each in first} & {wings.names[record] for record in planted}
    print(f"{len(found)} of the 10 slips are among the first 10 suspects.")


def _review(pool: esrjax.Dataset, test: esrjax.Dataset, count: int) -> list[str]:
    """Label so many photos at random, and then as many again: by review, or at random."""
    photos = [pool.paths[own[0]] for own in pool.records_by_photo]
    photos = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))]

    def trained(chosen: list) -> esrjax.Model:
        return esrjax.train(
            replace(pool[[p in chosen for p in pool.paths]], backgrounds=()), key=KEY
        )

    first = trained(photos[:count])
    reviewed = [r.photo for r in most_telling(first, list(align_photos(first, photos)), count)]
    models = first, trained(photos[: 2 * count]), trained(photos[:count] + reviewed)
    scores = [esrjax.evaluate(model, test, normaliser="pixels") for model in models]
    return [f"{each.mean:.2f} px, {each.detection['recall']:.0%} found" for each in scores]


def _print_review(name: str, pool: esrjax.Dataset, test: esrjax.Dataset, count: int) -> None:
    header = ["Photos", "The first", "With random ones", "With reviewed ones"]
    print_table(header, [[f"{name}, {count} and {count}", *_review(pool, test, count)]])


def review_mouse(setup: Setup) -> None:
    _print_review("Mouse", *split(esrjax.load_dataset(setup.data / "mouse")), 10)


def review_prawns(setup: Setup) -> None:
    pool, test = (
        esrjax.load_dataset(setup.data / "prawns", split=name) for name in ("train", "val")
    )
    _print_review("Prawns", pool, test, 20)


if __name__ == "__main__":
    run_parts(__doc__, uncertainty, slips, review_mouse, review_prawns)
