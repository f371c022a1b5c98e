"""The tables of the ESR paper, with the preset `paper` on 300-W, beside the paper's figures."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import variants
from common import Setup, print_table, race, run_parts, seconds
from trials import face_error, trial, with_landmarks

import compress
import esrjax
from esrjax.models.file import to_bytes

KEY = jax.random.key(0)


def landmark_count(setup: Setup) -> None:
    """Table 1."""
    test, rows = setup.faces("test"), []
    images, config = [esrjax.read_image(path) for path in test.images], setup.config("paper")
    config = config.replace(box_pixels=config.box_pixels or 96)
    published = {5: ("5 min", "0.32 ms"), 29: ("10 min", "0.91 ms"), 87: ("21 min", "2.9 ms")}
    for count in setup.either(published, [87]):
        data, models = with_landmarks(setup.faces("train"), count), []
        took = seconds(lambda: models.append(esrjax.train(data, config, key=KEY)))  # noqa: B023
        align = partial(esrjax.align, models[0])
        each = race({"align": lambda: list(map(align, images, test.boxes))}, 3)  # noqa: B023
        training, testing = published[count]
        rows.append(
            [count, f"{took:.0f} s", training, f"{1e3 * each['align'] / len(test):.2f} ms", testing]
        )
    print_table(["Landmarks", "Training", "The paper's", "A face", "The paper's"], rows)


def _error(setup: Setup, **changes: object) -> tuple[str, float]:
    """The test error of `paper` with some changes, and the seconds of a stage."""
    test = setup.faces("test")
    outcome = trial(setup.faces("train"), [test], setup.config("paper", **changes))
    return f"{face_error(outcome.shapes[0], test):.2f}", outcome.stage_seconds


def stages_and_ferns(setup: Setup) -> None:
    """Table 4. Its last column has 5,000 stages of one fern; 500 of ten stand in for that."""
    published = {1: "15", 5: "6.2", 10: "3.3", 100: "4.5", 500: "5.2, with 5,000 × 1"}
    rows = []
    for stages in setup.either(published, [1, 5]):
        ferns = setup.either(5000, 10) // stages
        error, _ = _error(setup, stages=stages, ferns_per_stage=ferns)
        rows.append([f"{stages} × {ferns:,}", error, published[stages]])
    print_table(["Stages × ferns", "Error", "The paper's"], rows)


def indexing(setup: Setup) -> None:
    """Section 4.2.2."""
    rows = [["Local", _error(setup)[0], 3.3]]
    with variants.global_indexing():
        rows.append(["Global", _error(setup)[0], 5.9])
    print_table(["Indexing", "Error", "The paper's"], rows)


def selection(setup: Setup) -> None:
    """Table 5, with a fifth of the ferns, a quarter of the samples, and 256 in place of 1,024."""
    smaller = setup.either({"ferns_per_stage": 100, "starts_per_image": 5, "shrinkage": 250.0}, {})
    published = {
        None: ("3.32", "0.12 s"),
        1: ("5.01", "0.1 s"),
        32: ("4.92", "3.0 s"),
        256: ("4.83, of 1,024", "100.3 s"),
    }
    rows = []
    for count in setup.either(published, [None, 32]):
        with variants.best_of(count) if count else nullcontext():
            error, stage = _error(setup, **smaller)
        fern = f"{1e3 * stage / setup.config('paper', **smaller).ferns_per_stage:.1f} ms"
        name, (their_error, their_time) = f"Best of {count}", published[count]
        rows.append([name if count else "Correlation", error, their_error, fern, their_time])
    print_table(["Selection", "Error", "The paper's", "A fern", "The paper's"], rows)


def leaf_tables(setup: Setup) -> None:
    """Table 6. Like the paper, the ratios count 32 bits for every real number in the leaves."""
    training, test = map(setup.faces, ("train", "test"))
    raw, sparse = (
        esrjax.train(training, setup.config("paper", leaves=leaves), key=KEY)
        for leaves in ("dense", "sparse")
    )
    values, codes = raw.stages.leaves.values, sparse.stages.leaves
    _, ferns, leaves, width = values.shape
    bases = jax.vmap(partial(compress.pca, energy=0.95))(values.reshape(len(values), -1, width))
    projected = compress.DenseTable(values @ (bases.mT @ bases)[:, None])
    models = {
        "Raw": (raw, values.nbytes, "4.23", 1),
        "PCA, 95% of the energy": (
            replace(raw, stages=replace(raw.stages, leaves=projected)),
            4 * np.asarray(bases).any(axis=2).sum() * (ferns * leaves + width),
            "4.35",
            4,
        ),
        "Sparse, 5 of 512": (
            sparse,
            codes.atoms.nbytes + 4 * (codes.codes.size + codes.dictionary.size),
            "4.34",
            15,
        ),
    }
    rows = [
        [
            name,
            f"{esrjax.evaluate(model, test).mean:.2f}",
            their_error,
            f"{size / 1e6:.1f} MB",
            f"{values.nbytes / size:.1f}×",
            f"{their_ratio}×",
        ]
        for name, (model, size, their_error, their_ratio) in models.items()
    ]
    print_table(["Leaves", "Error", "The paper's", "Size", "Smaller by", "The paper's"], rows)
    before, after = len(to_bytes(raw)), len(to_bytes(sparse))
    print(f"\nThe sparse file takes {after / 1e6:.2f} MB, and is {before / after:.1f}× smaller.")


if __name__ == "__main__":
    run_parts(
        __doc__, landmark_count, stages_and_ferns, indexing, selection, leaf_tables, tiny=True
    )
