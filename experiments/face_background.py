"""Learn the background that tells a gallery's members from strangers.

The projection comes from 300-W's training faces and PIE. The thresholds come from 3/8 of the
people of ORL and FERET, whose cameras the projection has not seen, as it has not seen a user's.
"""

from dataclasses import asdict, replace
from pathlib import Path

import cv2
import face_sets
import numpy as np
import safetensors.numpy
from common import parser
from scipy.stats import norm

import esrjax
from esrjax._base.files import write_atomically
from esrjax.recognition.background import PATH, Background, unit
from esrjax.recognition.portraits import describe, find_portraits

WIDTH = 320
COPIES = 4
TERMS = "For research only: learnt from 300-W, CMU PIE, FERET and ORL."


def varied(portrait: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another photo of the same face: turned a little, in other light, cropped and blurred."""
    size = len(portrait)

    def field(cells: int) -> np.ndarray:
        noise = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)

    y, x = np.mgrid[:size, :size].astype(np.float32)
    depth = np.exp(-((x - size / 2) ** 2) / 900 - (y - size / 2) ** 2 / 2200)
    x, y = x + rng.normal(0, 4) * depth + field(5), y + rng.normal(0, 2.5) * depth + field(6)
    edge = rng.uniform(0, 30)
    x, y = (np.clip(v, edge, size - edge).astype(np.float32) for v in (x, y))
    turned = cv2.remap(portrait, x, y, cv2.INTER_LINEAR) / 255
    lit = 230 * turned ** np.exp(rng.normal(0, 0.25)) * np.exp(0.25 * field(4))
    small = cv2.resize(lit, (int(rng.uniform(44, size)),) * 2, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (size, size)).clip(0, 255).astype(np.uint8)


def within(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    own = [features[labels == person] for person in np.unique(labels)]
    return np.cov(np.concatenate([rows - rows.mean(axis=0) for rows in own]).T)


def projection(data: Path) -> Background:
    model, rng = esrjax.pretrained(), np.random.default_rng(0)
    faces = esrjax.load_dataset(data / "300w/train")
    portraits = faces.map_images(
        lambda i, image: find_portraits(model, image, box=faces.boxes[i])[1][0]
    )
    wild = unit(describe(model, [varied(p, rng) for p in portraits for _ in range(COPIES)]))
    images, labels = face_sets.load(data, "pie")
    posed = unit(face_sets.gallery_features(images))
    total = np.cov(wild.T)
    # What all faces of one camera share must count for little, and so must the commonest variation.
    nuisance = (
        within(wild, np.arange(len(wild)) // COPIES)
        + 0.5 * within(posed, labels)
        + 0.7 * total
        + 5 * np.cov(np.array([wild.mean(axis=0), posed.mean(axis=0)]).T)
    )
    energies, axes = np.linalg.eigh(nuisance)
    whitening = axes / np.sqrt(energies + 0.1 * np.trace(total) / len(total))
    telling = np.linalg.eigh(whitening.T @ total @ whitening)[1][:, -WIDTH:]
    return Background(wild.mean(axis=0), whitening @ telling, np.zeros((2, 2)))


def tail(background: Background, sets: list[face_sets.Labelled], photos: int) -> np.ndarray:
    """The normal curve through the upper quantiles of strangers' scores, on the worse set."""
    rates, quantiles = np.array([0.03, 0.01, 0.003, 0.001]), []
    for features, labels in sets:
        people, scores = np.unique(labels), []
        for seed in range(10):
            chosen = face_sets.split(labels, photos, seed)
            templates = np.array(
                [background.template(features[chosen & (labels == p)]) for p in people]
            )
            scores.append((background.embed(features) @ templates.T)[labels[:, None] != people])
        quantiles.append(np.quantile(np.concatenate(scores), 1 - rates))
    print(f"{photos} photos, quantiles by set:", np.round(quantiles, 2).tolist())
    return np.polyfit(norm.isf(rates), np.max(quantiles, axis=0), 1)[::-1]


def main() -> None:
    data = parser(__doc__).parse_args().data
    background, sets = projection(data), []
    for name in ("orl", "feret"):
        images, labels = face_sets.load(data, name)
        chosen = face_sets.for_calibration(labels)
        sets.append((face_sets.gallery_features(images[chosen]), labels[chosen]))
    background = replace(background, tails=np.array([tail(background, sets, n) for n in (1, 5)]))
    arrays = {name: np.ascontiguousarray(v, np.float16) for name, v in asdict(background).items()}
    write_atomically(PATH, safetensors.numpy.save(arrays, {"terms": TERMS}))


if __name__ == "__main__":
    main()
