"""COCO keypoints. A point's third number is 0 if unlabelled, 1 if hidden and 2 if visible.

Points count from the first pixel's centre, and boxes from the image's edge.
"""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError
from esrjax.data.dataset import Dataset
from esrjax.data.headers import read_header
from esrjax.data.paths import find_images, relative_name
from esrjax.data.records import Annotations, Record, chosen
from esrjax.data.text import read_json, stated_size, understanding
from esrjax.geometry.boxes import around

logger = logging.getLogger(__name__)

HOLDS = frozenset(
    {"boxes", "landmark names", "backgrounds", "label", "hidden", "skeleton", "confidence"}
)


def read(path: Path, *, category: str | None = None) -> Annotations:
    with understanding("COCO keypoints"):
        document = read_json(path)
        listed = {str(image["id"]): image for image in document["images"]}
        if len(listed) < len(document["images"]):
            raise InputError("two images have the same id.")
        kind = _category(document, category)
        own = [
            a for a in document["annotations"] if str(a.get("category_id")) == str(kind.get("id"))
        ]
        objects = [annotation for annotation in own if not int(annotation.get("iscrowd") or 0)]
        if left_out := len(document["annotations"]) - len(objects):
            logger.warning("Left out %d annotations of crowds or of other categories.", left_out)
        names = [image["file_name"] for image in listed.values()]
        paths = dict(zip(listed, find_images(names, path.parent, _usual_folders(path))))
        shared = {
            "label": kind.get("name") != "object" and kind.get("name"),
            "skeleton": kind.get("skeleton"),
        }
        shared = {name: value for name, value in shared.items() if value}
        records = []
        for index, annotation in enumerate(objects):
            label, image = f"annotation {annotation.get('id', index)}", str(annotation["image_id"])
            if image not in listed:
                raise InputError(f"{label} is of the image {image!r}, which is not listed.")
            records.append(
                _record(f"{label} ({paths[image].name})", paths[image], annotation, shared)
            )
            records[-1].size = stated_size(listed[image], "width", "height")
        occupied = {str(annotation["image_id"]) for annotation in own}
        backgrounds = [paths[image] for image in listed if image not in occupied]
        names = [str(name) for name in kind.get("keypoints") or ()]
        return Annotations(records, [path], landmark_names=names, backgrounds=backgrounds)


def _category(document: dict[str, Any], wanted: str | None) -> dict[str, Any]:
    """Among those that have keypoints. Some sets list no names for them, or no categories."""
    kinds = {str(kind["id"]): kind for kind in document.get("categories") or ()}
    used = dict.fromkeys(
        key
        for annotation in document["annotations"]
        if kinds.get(key := str(annotation.get("category_id")), {}).get("keypoints")
        or annotation.get("keypoints")
    )
    if not used:
        raise InputError(
            "it has no keypoints, only boxes or outlines. Export it as COCO keypoints."
        )
    key = chosen(
        "category", wanted, {key: str(kinds.get(key, {}).get("name", key)) for key in used}
    )
    return kinds.get(key, {"id": key})


def _usual_folders(path: Path) -> list[Path]:
    """Where CVAT and COCO put the images."""
    subset, above = path.stem.removeprefix("person_keypoints_"), path.parent / ".."
    return [path.parent / "images", above / "images" / subset, above / "images", above / subset]


def _record(label: str, image: Path, annotation: dict[str, Any], notes: dict[str, Any]) -> Record:
    values = np.array(annotation.get("keypoints") or [], float).ravel()
    visibility = values[2::3]
    if len(values) % 3 or not 0 <= visibility.min(initial=0) <= visibility.max(initial=0) <= 2:
        raise InputError(f"{label} should have x, y and 0, 1 or 2 for each keypoint.")
    points = values.reshape(-1, 3)[:, :2]
    points[visibility == 0] = np.nan
    if hidden := np.flatnonzero(visibility == 1).tolist():
        notes = notes | {"hidden": hidden}
    box = None
    if annotation.get("bbox") and not annotation.get("bbox_is_stand_in"):
        x, y, width, height = map(float, annotation["bbox"])
        box = x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5
    return Record(label, image, points, box, notes)


def encode(data: Dataset, path: Path) -> bytes:
    photos = [image for image in (*data.paths, *data.backgrounds) if isinstance(image, Path)]
    ids = {image: number for number, image in enumerate(dict.fromkeys(photos), 1)}
    images = [
        {
            "id": number,
            "file_name": relative_name(image, path.parent),
            **dict(zip(("width", "height"), read_header(image).size)),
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
        x, y, width, height = np.r_[box[:2] + 0.5, box[2:] - box[:2]].round(4).tolist()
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
