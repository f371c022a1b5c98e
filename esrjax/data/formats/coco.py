"""COCO keypoints. A point's third number is 0 if unlabelled, 1 if hidden and 2 if visible."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, listed
from esrjax.data.dataset import Dataset
from esrjax.data.images import image_size
from esrjax.data.paths import ImageFinder, relative_name
from esrjax.data.text import read_text
from esrjax.geometry.boxes import around

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes", "landmark names", "label", "hidden", "skeleton", "confidence"})


def read(path: Path, *, category: str | None = None) -> Dataset:
    try:
        return _dataset(json.loads(read_text(path)), path, category)
    except InputError:
        raise
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}.") from None
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"this is not COCO keypoints: a field is missing or wrong ({error!r})."
        ) from None


def _dataset(document: dict[str, Any], path: Path, wanted: str | None) -> Dataset:
    category = _category(document, wanted)
    names = [str(name) for name in category["keypoints"]]
    files = {str(image["id"]): image["file_name"] for image in document["images"]}
    if len(files) < len(document["images"]):
        raise InputError("two images have the same id.")
    records = [
        a
        for a in document["annotations"]
        if str(a["category_id"]) == str(category["id"]) and not int(a.get("iscrowd") or 0)
    ]
    if left_out := len(document["annotations"]) - len(records):
        logger.warning("Left out %d annotations of crowds or of other categories.", left_out)
    find = _finder(path, next(iter(files.values()), ""))
    images, points, labels, notes = [], [], [], []
    for index, record in enumerate(records):
        label = f"annotation {record.get('id', index)}"
        if str(record["image_id"]) not in files:
            raise InputError(
                f"{label} is of the image {record['image_id']!r}, which is not listed."
            )
        images.append(find(files[str(record["image_id"])]))
        labels.append(f"{label} ({images[-1].name})")
        values = np.array(record.get("keypoints") or [0] * 3 * len(names), float)
        if values.shape != (3 * len(names),) or not np.isin(values[2::3], (0, 1, 2)).all():
            raise InputError(f"{label} should have x, y and 0, 1 or 2 for {len(names)} keypoints.")
        xy, visibility = values.reshape(-1, 3)[:, :2], values[2::3]
        points.append(np.where(visibility[:, None] > 0, xy, np.nan))
        found = {
            "label": category.get("name") != "object" and category.get("name"),
            "hidden": np.flatnonzero(visibility == 1).tolist(),
            "skeleton": category.get("skeleton"),
        }
        notes.append({name: value for name, value in found.items() if value})
    boxes = None
    if any(record.get("bbox") and not record.get("bbox_is_stand_in") for record in records):
        if lacking := [label for label, record in zip(labels, records) if not record.get("bbox")]:
            raise InputError(f"most annotations have a bbox, but not {listed(lacking)}.")
        boxes = [
            np.reshape(r["bbox"], (2, 2)).astype(float).cumsum(axis=0).ravel() for r in records
        ]
    numbered = names in ([str(i + first) for i in range(len(names))] for first in (0, 1))
    return Dataset(images, points, boxes, labels, () if numbered else names, notes)


def _category(document: dict[str, Any], wanted: str | None) -> dict[str, Any]:
    used = {str(annotation["category_id"]) for annotation in document["annotations"]}
    choices = [c for c in document["categories"] if c.get("keypoints") and str(c["id"]) in used]
    chosen = [c for c in choices if wanted is None or str(wanted) in (c.get("name"), str(c["id"]))]
    if len(chosen) != 1:
        options = listed((str(c.get("name", c["id"])) for c in choices), 20) or "none"
        raise InputError(f"choose one category with --category. Those with keypoints: {options}.")
    return chosen[0]


def _finder(path: Path, example: str) -> ImageFinder:
    """Images lie beside the file, or where CVAT and COCO put them."""
    subset, above = path.stem.removeprefix("person_keypoints_"), path.parent / ".."
    folders = [path.parent, path.parent / "images", above / "images" / subset, above / "images"]
    finders = [ImageFinder(folder) for folder in (*folders, above / subset)]
    return next((find for find in finders if example and find(example).is_file()), finders[0])


def encode(data: Dataset, path: Path) -> bytes:
    ids = {image: number for number, image in enumerate(dict.fromkeys(data.paths), 1)}
    images = [
        {
            "id": number,
            "file_name": relative_name(image, path.parent),
            **dict(zip(("width", "height"), image_size(image))),
        }
        for image, number in ids.items()
    ]
    annotations = []
    for index, (image, points, known, notes) in enumerate(
        zip(data.paths, data.points, data.known, data.notes)
    ):
        visibility = 2 * known
        visibility[notes.get("hidden", [])] //= 2
        box = np.nan_to_num(around(points)) if data.boxes is None else data.boxes[index]
        x, y, width, height = np.r_[box[:2], box[2:] - box[:2]].round(4).tolist()
        triples = zip(*np.nan_to_num(points).round(4).T.tolist(), visibility.tolist())
        annotations.append(
            {
                "id": index + 1,
                "image_id": ids[image],
                "category_id": 1,
                "keypoints": [value for triple in triples for value in triple],
                "num_keypoints": int(known.sum()),
                "bbox": [x, y, width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "segmentation": [],
                **({"bbox_is_stand_in": True} if data.boxes is None else {}),
                **({"score": notes["confidence"]} if "confidence" in notes else {}),
            }
        )
    labels = {notes.get("label", "object") for notes in data.notes}
    if len(labels) > 1:
        logger.warning("The records' labels differ, and are dropped for one category.")
    category = {
        "id": 1,
        "name": labels.pop() if len(labels) == 1 else "object",
        "supercategory": "",
        "keypoints": list(data.landmark_names) or [str(i) for i in range(data.landmarks)],
        "skeleton": data.notes[0].get("skeleton", []),
    }
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [category]}
    ).encode()
