"""Finding faces, beside dlib's HOG detector."""

from dataclasses import replace
from functools import partial

import cv2
import dlib
import face_boxes
import numpy as np
from common import Setup, print_table, race, run_parts, shown_time
from trials import warped

import esrjax
from esrjax.data.images import grey
from esrjax.demonstration import portrait
from esrjax.geometry.boxes import centres, sizes
from esrjax.inference.finding import find

_DLIBS_SMALLEST = 72  # In pixels. Each doubling of the image halves it.


def _hog(detector: object, image: np.ndarray, doublings: int = 1) -> np.ndarray:
    corners = [(r.left(), r.top(), r.right(), r.bottom()) for r in detector(image, doublings)]
    return np.array(corners, float).reshape(-1, 4)


def recall(setup: Setup) -> None:
    photos, model = face_boxes.load(setup.data / "detection/test"), esrjax.pretrained()
    images, other = [esrjax.read_image(photo.path) for photo in photos], esrjax.pretrained("open")
    finders = {
        "dlib, with the image doubled": partial(_hog, dlib.get_frontal_face_detector()),
        "`detect_faces`": esrjax.detect_faces,
        "`align_all` and `esrjax align`": lambda image: esrjax.align_all(model, image)[0],
        "The same, with `open`": lambda image: esrjax.align_all(other, image)[0],
    }
    rows = []
    for name, finder in finders.items():
        found, alarms = face_boxes.rates(photos, list(map(finder, images)))
        rows.append([name, f"{found:.1%}", f"{alarms:.3f}"])
    print_table(["", "Recall", "False alarms a photo"], rows)
    for name in ("research", "open"):
        found = recall_at(esrjax.pretrained(name), photos, 0.1)
        print(f"`{name}` at 0.1 false alarms a photo: {found:.1%}")


def recall_at(model: esrjax.Model, photos: list[face_boxes.Boxed], allowed: float) -> float:
    """With the threshold lowered until there are so many false alarms to a photo."""
    lenient = replace(model, detector=model.detector.stricter(-1.0))
    found = [find(lenient, esrjax.read_image(photo.path)) for photo in photos]
    outcomes = np.concatenate([face_boxes.outcomes(p, own.boxes) for p, own in zip(photos, found)])
    outcomes = outcomes[np.argsort(-np.concatenate([own.scores for own in found]))]
    hits = (outcomes > 0) & (np.cumsum(outcomes < 0) <= allowed * len(photos))
    return hits.sum() / sum((~photo.ignored).sum() for photo in photos)


def speed(setup: Setup) -> None:
    photos = face_boxes.load(setup.data / "detection/test")[::10]
    hog, rows = dlib.get_frontal_face_detector(), []
    for name, images, doublings in (
        ("A thumbnail", [cv2.resize(grey(portrait()), (102, 120))] * 20, 1),
        ("A photo of the test set", [esrjax.read_image(photo.path) for photo in photos], 1),
        ("24 megapixels", [cv2.resize(grey(portrait()), (4500, 5300))], 0),
    ):
        smallest = _DLIBS_SMALLEST / 2**doublings
        finders = {
            "dlib": partial(_hog, hog, doublings=doublings),
            "ours": partial(esrjax.detect_faces, smallest=smallest),
            "default": esrjax.detect_faces,
        }
        times = race({k: lambda f=f, own=images: list(map(f, own)) for k, f in finders.items()}, 3)
        each = [shown_time(took / len(images)) for took in times.values()]
        rows.append(
            [name, f"{smallest:.0f}", *each[:2], f"{times['dlib'] / times['ours']:.1f}×", each[2]]
        )
    print_table(["", "Smallest", "dlib", "`detect_faces`", "Speed", "With our default"], rows)


def landmarks(setup: Setup) -> None:
    """The bundled cascade was trained on dlib's boxes, among others."""
    test, model, hog = setup.faces("test"), esrjax.pretrained(), dlib.get_frontal_face_detector()

    def nearest(record: int, image: np.ndarray) -> np.ndarray:
        boxes = np.r_[_hog(hog, image), np.full((1, 4), 1e5)]
        return boxes[np.linalg.norm(centres(boxes) - centres(test.boxes[record]), axis=1).argmin()]

    boxes = np.array([nearest(*each) for each in enumerate(map(esrjax.read_image, test.paths))])
    seen = np.linalg.norm(centres(boxes) - centres(test.boxes), axis=1) < sizes(test.boxes) / 2
    turns = [
        cv2.getRotationMatrix2D(c, 45 * (-1) ** i, 1) for i, c in enumerate(centres(test.boxes))
    ]
    scores = {
        "From dlib's boxes": esrjax.evaluate(model, replace(test[seen], boxes=boxes[seen])),
        "The same faces by our detector": esrjax.evaluate(model, test[seen], boxes="detector"),
        "All faces": esrjax.evaluate(model, test, boxes="detector"),
        "All, rolled by 45°": esrjax.evaluate(model, warped(test, turns), boxes="detector"),
    }
    rows = [[name, len(each.data), f"{each.mean:.2f}"] for name, each in scores.items()]
    print_table([f"Of {len(test)} faces", "Found", "Error"], rows)


if __name__ == "__main__":
    run_parts(__doc__, recall, speed, landmarks)
