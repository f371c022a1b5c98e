"""Train the two bundled face models, each with its detector."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import face_boxes
import face_detector
import face_measures
import jax
import numpy as np
import pasting
from common import Setup, run_parts

import esrjax
from esrjax._base.threads import ordered_map
from esrjax.geometry import frames
from esrjax.geometry.boxes import around, moved
from esrjax.training.scenes import Photo

CONFIG = esrjax.Config(
    stages=8,
    ferns_per_stage=20,
    depth=4,
    units=48,
    rank=32,
    bits=4,
    box_pixels=104,
    starts_per_image=3,
    descent_steps=1500,
    validation=0.04,
    least_images=44_000,
    most_samples=200_000,
    covered=0.3,
    rarity=1.5,
    first_reach=0.17,
    linear_rate=0.85,
    start_pull=0.8,
    start_rotation=0.15,
    detector=False,
)
_OPEN_CONFIG = CONFIG.replace(
    ferns_per_stage=32,
    starts_per_image=2,
    descent_steps=1000,
    validation=0.05,
    least_images=36_000,
    covered=0.45,
)
_POSES = "AFLW (TU Graz) with the points of MERL-RAV (Kumar et al.)"
_FAIRFACE = "photos of FairFace (Kärkkäinen and Joo, CC BY 4.0)"
_SCENES = "scenes of CID22 (Cloudinary, CC BY-SA 4.0)"
TERMS = {
    "research": "For research only. The cascade was trained on 300-W (iBUG group, Imperial College "
    f"London), whose terms forbid commercial use and cover every model made from it, and {_POSES}.",
    "research detector": "For research only. The detector was trained on FDDB (Jain and "
    f"Learned-Miller), WIDER FACE (Yang et al.), 300-W (iBUG group), {_POSES}, and {_SCENES}.",
    "open": f"The cascade was trained only on {_FAIRFACE} and {_SCENES}. Its training points are "
    "model-labelled, by MediaPipe's face mesh (Google, Apache-2.0). They are in iBUG's order, but "
    "the jaw's keep their place on the head as it turns, where iBUG's follow the outline, and the "
    "brows lie a little higher.",
    "open detector": f"The detector was trained only on {_FAIRFACE}, pasted into {_SCENES}. The "
    "faces' places are model-labelled, by MediaPipe's face mesh (Google, Apache-2.0).",
}
_SHUT = 0.16
_COLLAGES = 16_000
_OPEN_SCHEDULE = replace(face_detector.SETTINGS, steps=40_000, rounds=20)


def with_every_kind_of_box(sets: Sequence[esrjax.Dataset]) -> esrjax.Dataset:
    """Each record from its given box, from a tight one, and from one such as dlib gives."""
    images = [image for data in sets for image in data.images]
    points, given = (np.concatenate([getattr(d, n) for d in sets]) for n in ("points", "boxes"))
    shake = np.random.default_rng(0).normal(0, 0.03, (len(given), 3))
    dlibs = frames.squares(frames.composed(frames.of_boxes(given), face_detector.IN_MODELS_FRAME))
    boxes = np.concatenate([given, around(points), moved(dlibs, shake[:, :2], 1 + shake[:, 2])])
    return esrjax.Dataset(images * 3, np.tile(points, (3, 1, 1)), boxes)


def cascade(
    sets: Sequence[esrjax.Dataset], terms: str, config: esrjax.Config = CONFIG
) -> esrjax.Model:
    return esrjax.train(with_every_kind_of_box(sets), config, key=jax.random.key(0), terms=terms)


def research_cascade(sets: Sequence[esrjax.Dataset]) -> esrjax.Model:
    """Blinks matter more to users than their rarity alone would make them."""
    shut = [
        data[chosen]
        for data in sets
        if (chosen := face_measures.eye_ratios(data.points) < _SHUT).any()
    ]
    return cascade([*sets, *shut, *shut], TERMS["research"])


def scene_files(setup: Setup) -> list[Path]:
    return sorted((setup.data / "detection/scenes").glob("*.jpg"))


def no_faces(scenes: Sequence[object]) -> list[Photo]:
    return [Photo(scene, np.empty((0, 2, 3))) for scene in scenes]


def research(setup: Setup) -> None:
    sets = [esrjax.load_dataset(setup.data / name / "train") for name in ("300w", "poses")]
    model, boxed = research_cascade(sets), face_boxes.load(setup.data / "detection/train")
    spared = [photo for photo in boxed if photo.path.name.startswith("fddb")][::6]
    paths = {photo.path for photo in spared}
    photos = [face_detector.from_boxes(model, each) for each in boxed if each.path not in paths]
    photos += [photo for data in sets for photo in face_detector.from_landmarks(model, data)]
    detector = face_detector.trained(
        photos + no_faces(scene_files(setup)), TERMS["research detector"]
    )
    # These are small photos, and a larger one gets more false alarms.
    model = face_detector.with_threshold(model, detector, spared, allowed=0.05)
    esrjax.save(model, setup.out / "research.esr")


def amid_scenes(faces: esrjax.Dataset, scenes: Sequence[np.ndarray]) -> esrjax.Dataset:
    """Or the cascade would learn to find the jaw from the edge of the image."""
    pasted = faces.map_images(
        lambda i, face: pasting.framed(face, scenes, np.random.default_rng(i))
    )
    images, corners = zip(*pasted)
    points, boxes = faces.points + np.array(corners)[:, None], faces.boxes + np.tile(corners, 2)
    return esrjax.Dataset(images, points, boxes)


def collages(
    model: esrjax.Model, faces: esrjax.Dataset, scenes: Sequence[np.ndarray]
) -> list[Photo]:
    images = faces.map_images(lambda _, image: image)
    own = np.concatenate([photo.frames for photo in face_detector.from_landmarks(model, faces)])
    rngs = np.random.default_rng(0).spawn(_COLLAGES)
    return list(ordered_map(partial(pasting.collage, images, own, scenes), rngs))


def open_model(setup: Setup) -> None:
    """No other data, and no other model of ours, has any part in this one."""
    files, faces = scene_files(setup), esrjax.load_dataset(setup.data / "fairface/train")
    spared = [face_boxes.Boxed(file, np.empty((0, 4)), np.empty(0, bool)) for file in files[::6]]
    scenes = [esrjax.read_image(file) for index, file in enumerate(files) if index % 6]
    model = cascade([amid_scenes(faces, scenes)], TERMS["open"], _OPEN_CONFIG)
    # The hashes of pasted photos would match none of a user's.
    model = replace(model, origin=replace(model.origin, photos=""))
    photos = collages(model, faces, scenes) + no_faces(scenes * 8)
    detector = face_detector.trained(photos, TERMS["open detector"], _OPEN_SCHEDULE)
    model = face_detector.with_threshold(model, detector, spared, allowed=0.05)
    esrjax.save(model, setup.out / "open.esr")


if __name__ == "__main__":
    run_parts(__doc__, research, open_model)
