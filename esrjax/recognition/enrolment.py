"""Choosing, in each of a person's photos, the face that is theirs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import NormalDist, median

import numpy as np

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.images import as_image
from esrjax.geometry.boxes import BoxLike
from esrjax.recognition.background import background, unit
from esrjax.recognition.portraits import describe, find_portraits

# One stranger in a thousand may pass for the person. A wrong face would stay in the gallery.
_BYSTANDER_RATE = 0.001
_CLEAR_LEAD = 0.1
# A face that scores as half of all strangers do is worth a word.
_ODD_RATE = 0.4
_COMPARED = 4


@dataclass(frozen=True)
class Choice:
    """The index of the face to store, or None, and anything that the user should know."""

    face: int | None
    remark: str = ""


def choose_faces(photos: list[np.ndarray], enrolled: np.ndarray | None) -> list[Choice]:
    """A choice for each photo, given the features of its faces and of those `enrolled` before.

    Among several faces, neither size nor place shows who is meant. Only a clear likeness to the
    person's unambiguous photos does.
    """
    known = {index: faces for index, faces in enumerate(photos) if len(faces) == 1}
    if enrolled is not None:
        known[-1] = enrolled
    sums = {index: background().embed(faces).sum(axis=0) for index, faces in known.items()}
    total, in_all = np.sum(list(sums.values()), axis=0), sum(map(len, known.values()))

    def choose(index: int, faces: np.ndarray) -> Choice:
        if not len(faces):
            return Choice(None, "no face was found. If it is cropped already, say so")
        scores, count = np.zeros(len(faces)), in_all - (index in known)
        if count:
            scores = background().embed(faces) @ unit(total - sums.get(index, 0))
        if len(faces) == 1:
            odd = count > 0 and scores[0] < background().threshold(1, count, _ODD_RATE)
            return Choice(0, "the face is unlike this person's others" if odd else "")
        second, best = np.sort(scores)[-2:]
        if count and best > max(
            second + _CLEAR_LEAD, background().threshold(len(faces), count, _BYSTANDER_RATE)
        ):
            return Choice(
                int(scores.argmax()), f"took the one of {len(faces)} faces that is theirs"
            )
        return Choice(None, f"it is not clear which of {len(faces)} faces is meant. Give its box")

    return [choose(index, faces) for index, faces in enumerate(photos)]


def typical_likeness(
    model: Model, groups: Sequence[Sequence[Path]], *, box: BoxLike | None, cropped: bool
) -> float | None:
    """How alike the faces of two groups of photos are: the share of strangers that are less so.

    A few photos of a few groups are compared. None if under two groups show a lone face.
    """

    def lone_face(photo: Path) -> list[np.ndarray]:
        with suppress(InputError):  # Enrolling it will report that.
            _, found = find_portraits(model, as_image(photo), box=box, cropped=cropped, strict=True)
            return found if len(found) == 1 else []
        return []

    faces = [
        [face for photo in group[:_COMPARED] for face in lone_face(photo)]
        for group in groups[:_COMPARED]
    ]
    templates = [background().template(describe(model, own)) for own in faces if own]
    scores = [float(a @ b) for a, b in combinations(templates, 2)]
    return NormalDist(*background().tails[0]).cdf(median(scores)) if scores else None
