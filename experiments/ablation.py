"""What each addition to ESR is worth: `default` without it, on photos held out from training."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import variants
from common import Setup, print_table, run_parts
from trials import face_error, rolled, trial, with_landmarks, with_rough_boxes

import esrjax
from esrjax.inference.locating import with_boxes
from esrjax.training.validation import hold_out, photo_keys, source_photos

# Those that change only floats come first, as they share the compilation of `default`.
WITHOUT: dict[str, dict[str, object] | Callable[[], variants.Variant]] = {
    "Nothing": {},
    "The ferns": {"learning_rate": 0.0},
    "Slow learning": {"learning_rate": 1.0},
    "Focus": {"focus": 0.0},
    "Mixing": {"first_mixing": 0.0, "last_mixing": 0.0},
    "Robust targets": {"robustness": 0.0},
    "Starts pulled to the mean": {"start_pull": 0.0},
    "Starts shifted and turned": {"start_shift": 0.0, "start_rotation": 0.0},
    "A shrinking reach": {"first_reach": 0.13, "last_reach": 0.13},
    "Covering": {"covered": 0.0},
    "Mirroring": {"mirror": False},
    "Gradient channels": {"blurs": 0},
    "Wider blurs": {"blurs": 1},
    "The linear term": {"linear": False},
    "Low rank and 8 bits": {"rank": None, "leaves": "dense"},
    "Blocks and shortlists": {"block": 1, "shortlist": None},
    "Turning directions": {"channels": variants.FixedDirections(3)},
    "The deformation as an input": variants.no_deformation,
    "Probes dealt in turn": variants.random_probes,
    "Leaving grey out": {"channels": variants.WithGrey(3)},
}
OTHER_WAYS = {"Ferns first": variants.ferns_first, "Refitted jointly": variants.joint_refit}


def _split(setup: Setup) -> tuple[esrjax.Dataset, esrjax.Dataset]:
    data = setup.faces("train")
    held = hold_out(source_photos(photo_keys(data, data.names)), 0.2, np.random.default_rng(0))
    return data[~held], data[held]


def _table(
    setup: Setup,
    preset: str,
    training: esrjax.Dataset,
    held: esrjax.Dataset,
    names: Iterable[str],
    repeats: int = 2,
) -> None:
    """The mean over the seeds, and for the first error their standard deviation."""
    tests, rows = [held, with_rough_boxes(held), rolled(held)], []
    for name in names:
        change = (WITHOUT | OTHER_WAYS)[name]
        settings = {} if callable(change) else dict(change)
        channels, seeds = settings.pop("channels", None), range(setup.either(repeats, 1))
        config = setup.config(preset, **settings)
        with change() if callable(change) else nullcontext():
            runs = [trial(training, tests, config, seed, channels=channels) for seed in seeds]
        errors = np.array([list(map(face_error, run.shapes, tests)) for run in runs])
        rows.append(
            [
                name,
                f"{errors[:, 0].mean():.2f} ± {errors[:, 0].std():.2f}",
                *(f"{error:.2f}" for error in errors[:, 1:].mean(axis=0)),
                f"{min(run.stage_seconds for run in runs):.2f} s",
            ]
        )
    print_table(["Without", "Error", "Rough boxes", "Rolled", "A stage"], rows)


def faces(setup: Setup) -> None:
    _table(setup, "default", *_split(setup), WITHOUT)


def ferns(setup: Setup) -> None:
    """Whether the ferns earn more when they are fitted in another way."""
    _table(setup, "default", *_split(setup), ["Nothing", *OTHER_WAYS], repeats=1)


def few_probes(setup: Setup) -> None:
    """The preset `fast`."""
    _table(
        setup,
        "fast",
        *_split(setup),
        ["Nothing", "Probes dealt in turn", "Leaving grey out", "Starts pulled to the mean"],
    )


def few_faces(setup: Setup) -> None:
    """An eighth of the training faces."""
    training, held = _split(setup)
    _table(setup, "default", training[:: setup.either(8, 1)], held, ["Nothing", "Mirroring"])


def wings(setup: Setup) -> None:
    """Four folds of the fly wings' training set."""
    if setup.tiny:
        data = with_landmarks(setup.faces("train"), 5)
    else:
        data = esrjax.load_dataset(setup.data / "flywings/wings.tps")
        data = with_boxes(data[np.arange(len(data)) % 4 > 0], "image")
    data = replace(data, images=data.map_images(lambda _, image: image))
    without = {
        "Nothing": {},
        "Varied copies": {"least_images": 0},
        "More starts": {"least_samples": 0},
        "A crop as fine as the data": {"box_pixels": 96},
    }
    rows = []
    for name, changes in without.items():
        config, distances = setup.config("default", mirror=False, **changes), []
        for fold in range(setup.either(4, 1)):
            held = np.arange(len(data)) % 4 == fold
            (shapes,) = trial(data[~held], [data[held]], config).shapes
            distances.append(np.linalg.norm(shapes - data.points[held], axis=2))
        rows.append([name, f"{np.concatenate(distances).mean():.2f}"])
    print_table(["Without", "Error in pixels"], rows)


if __name__ == "__main__":
    run_parts(__doc__, few_faces, faces, ferns, few_probes, wings, tiny=True)
