"""Both bundled models on turned, covered and blinking faces, and by FairFace's groups."""

import face_measures as measures
import face_models
import numpy as np
from common import Setup, print_table, run_parts

import esrjax
from esrjax.geometry.boxes import overlaps
from esrjax.inference.doubts import DOUBTFUL, LEAST_CONFIDENCE, doubts

NAMES = "research", "open"


def _figures(model: esrjax.Model, setup: Setup) -> dict[str, str]:
    test, scenes = setup.faces("test"), face_models.scene_files(setup)
    plain, pixels = (esrjax.evaluate(model, test, normaliser=n) for n in ("inter-pupil", "pixels"))
    turned = esrjax.evaluate(
        model, esrjax.load_dataset(setup.data / "poses/test"), normaliser="box"
    )
    rows = measures.attributes(setup.data / "poses/test-attributes.csv", turned.data)
    yaws = np.array([float(row["yaw"]) for row in rows])
    astray = abs(esrjax.head_pose(turned.result.points)[0] - yaws)[abs(yaws) < 60]
    covered, mouths = (
        esrjax.evaluate(model, measures.hidden(test, scenes, mouth=m)) for m in (False, True)
    )

    def flagged(scored: esrjax.Evaluation) -> np.ndarray:
        found = scored.result
        worst = doubts(model, scored.data.boxes, found.points, found.uncertainty).max(axis=1)
        return (found.confidence < LEAST_CONFIDENCE) | (worst > DOUBTFUL)

    unnoticed = (mouths.errors > 10) & ~flagged(mouths)
    blinks = measures.blinks(
        np.r_[plain.result.points, turned.result.points], np.r_[test.points, turned.data.points]
    )
    inner = pixels.landmark_errors[:, measures.INNER], pixels.result.uncertainty[:, measures.INNER]
    return {
        "Size, with the detector": f"{esrjax.info(model)['bytes'] / 1e6:.2f} MB",
        "300-W": f"{plain.mean:.2f}",
        "300-W, without the jaw": f"{plain.landmark_errors[:, measures.INNER].mean():.2f}",
        "300-W, a fifth of each face covered": f"{covered.mean:.2f}",
        "`poses`: yaw under 30°, under 60°, beyond": "{:.2f}, {:.2f}, {:.2f}".format(
            *measures.by_yaw(turned.errors, rows)
        ),
        "Shut eyes seen; open ones mistaken": "{} of {}; {:.1%}".format(*blinks),
        "`head_pose`: error of the yaw, under 60°": f"{astray.mean():.1f}°",
        "Uncertainty: AUC; ratio": "{:.2f}; {:.2f}".format(*measures.self_knowledge(*inner)),
        "Uncertainty: AUC for covered points": f"{measures.cover_auc(turned, rows):.2f}",
        "Mouth covered: faces over 10 and not flagged": f"{unnoticed.mean():.1%}",
        "Nothing covered: faces flagged": f"{flagged(plain).mean():.1%}",
    }


def errors(setup: Setup) -> None:
    ours, theirs = (_figures(esrjax.pretrained(name), setup) for name in NAMES)
    print_table(["", *NAMES], [[name, ours[name], theirs[name]] for name in ours])


def groups(setup: Setup) -> None:
    """The error without the jaw, against the labelling model, and the share found."""
    faces = esrjax.load_dataset(setup.data / "fairface/test")
    rows, columns = measures.attributes(setup.data / "fairface/test-attributes.csv", faces), []
    for model in map(esrjax.pretrained, NAMES):

        def is_found(record: int, image: np.ndarray, model: esrjax.Model = model) -> bool:
            return (overlaps(esrjax.align_all(model, image)[0], faces.boxes[record]) > 0.3).any()

        inner = esrjax.evaluate(model, faces, normaliser="box").landmark_errors[:, measures.INNER]
        columns += [
            (inner.mean(axis=1), "{:.2f}"),
            (np.array(faces.map_images(is_found)), "{:.1%}"),
        ]
    # A spreadsheet has taken two of FairFace's ranges for dates.
    ages = {"0-2": "Under 10", "03-Sep": "Under 10", "Oct-19": "10 to 19"}
    ages |= dict.fromkeys(("20-29", "30-39", "40-49"), "20 to 49")
    kinds = [[row[kind] for row in rows] for kind in ("race", "gender")]
    kinds += [[ages.get(row["age"], "50 and over") for row in rows]]
    table = [
        [name, own.sum(), *(form.format(values[own].mean()) for values, form in columns)]
        for labels in map(np.array, [["All"] * len(rows), *kinds])
        for name in np.unique(labels)
        for own in [labels == name]
    ]
    print_table(
        ["", "Faces", *(f"`{n}`: {what}" for n in NAMES for what in ("error", "found"))], table
    )


def blinks(setup: Setup) -> None:
    """Few test faces have shut eyes, so train on half of the faces and look at the other half."""
    sets = [esrjax.load_dataset(setup.data / name / "train") for name in ("300w", "poses")]
    found, truth = [], []
    for half in (0, 1):
        spared = [np.arange(len(data)) // 50 % 2 == half for data in sets]
        model = face_models.research_cascade([data[~own] for data, own in zip(sets, spared)])
        for data, own in zip(sets, spared):
            found.append(esrjax.align_batch(model, data[own].images, data.boxes[own]).points)
            truth.append(data.points[own])
    print(
        "{} of {} shut; {:.1%} of open".format(
            *measures.blinks(*map(np.concatenate, (found, truth)))
        )
    )


if __name__ == "__main__":
    run_parts(__doc__, errors, groups, blinks)
