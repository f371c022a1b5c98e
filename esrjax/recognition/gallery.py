"""Enrolling, identifying and forgetting people."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

import nmf
from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike
from esrjax.cascade.model import Model
from esrjax.data.images import ImageLike, as_image, fingerprint
from esrjax.geometry.boxes import Box, BoxLike
from esrjax.models.bundled import pretrained
from esrjax.models.file import to_bytes
from esrjax.recognition.background import DEFAULT_STRANGER_RATE
from esrjax.recognition.enrolment import choose_faces
from esrjax.recognition.portraits import FEATURES_VERSION, describe, find_portraits
from esrjax.recognition.roster import Roster
from esrjax.recognition.store import Store, scrub, transaction

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    """How many faces were stored, how many were there already, and why any photo was refused."""

    added: int
    repeated: int
    refused: tuple[str, ...]


@dataclass(frozen=True)
class Identification:
    """`name` is None for a stranger. `score`, from -1 to 1, is the likeness to `nearest`."""

    box: Box
    name: str | None
    score: float
    nearest: str | None


class Gallery:
    """People and their faces in one SQLite file, which the first `enroll` creates.

    Good for small galleries of cooperative photos. Not fit for security decisions.

    Args:
        path: The file.
        model: The face model that frames the photos. By default, the bundled one.

    >>> gallery = esrjax.Gallery("people.db")
    >>> _ = gallery.enroll("Grace", portrait())
    >>> gallery.identify(portrait())[0].name
    'Grace'
    """

    def __init__(self, path: PathLike, model: Model | None = None) -> None:
        self.path = Path(path)
        self.model = pretrained() if model is None else model
        if not self.model.scheme.is_face or self.model.scheme.numbers:
            raise InputError("a gallery needs a model of the 68 landmarks of a face.")
        made_by = f"{FEATURES_VERSION} {nmf.Settings()}".encode() + to_bytes(self.model)
        self._recipe = hashlib.sha256(made_by).hexdigest()
        self._cached: tuple[str | None, Roster] = None, Roster()

    def enroll(
        self,
        name: str,
        images: ImageLike | Sequence[ImageLike],
        *,
        boxes: Sequence[BoxLike | None] | None = None,
        cropped: bool = False,
    ) -> Enrolment:
        """Store a person's face from each photo: in its box, all of it if `cropped`, or detected.

        A photo that is unreadable, shows no face, or leaves it unclear which face is meant, is
        refused with a warning. If all are, that is an error. A box corrects the face taken from
        that photo. Names that differ only in case or spaces are one person.
        """
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a name is text that is not blank, not {name!r}.")
        boxes = None if boxes is None else list(boxes)
        photos, refused = self._read_photos(_as_list(images), boxes, cropped)
        enrolled = None
        if self.path.exists() and self.path.stat().st_size:
            with transaction(self.path, create=True) as store:
                if portraits := list(store.faces(store.spelling(name) or name).values()):
                    enrolled = describe(self.model, portraits)
        features = [describe(self.model, found) if found else np.empty(0) for *_, found in photos]
        chosen = []
        for (label, photo, found), choice in zip(photos, choose_faces(features, enrolled)):
            if choice.face is None:
                refused.append(f"{label}: {choice.remark}.")
                continue
            chosen.append((photo, found[choice.face]))
            if choice.remark:
                logger.warning("%s: %s.", label, choice.remark)
        if not chosen:
            raise InputError("\n".join([f"no photo of {name!r} could be used.", *refused]))
        for reason in refused:
            logger.warning("Not enrolled: %s", reason)
        added = self._store(name, chosen, correct=any(box is not None for box in boxes or ()))
        return Enrolment(added, len(chosen) - added, tuple(refused))

    def identify(
        self,
        image: ImageLike,
        *,
        box: BoxLike | None = None,
        cropped: bool = False,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
    ) -> list[Identification]:
        """Who each face in an image is. About `stranger_rate` of strangers get a name, or fewer."""
        if not 0 < stranger_rate < 1:
            raise InputError(f"the stranger rate lies between 0 and 1, not {stranger_rate}.")
        roster = self.roster()
        boxes, portraits = find_portraits(self.model, as_image(image), box=box, cropped=cropped)
        if not (portraits and roster.factors):
            return [Identification(tuple(box), None, 0.0, None) for box in boxes.tolist()]
        verdicts = roster.judge(describe(self.model, portraits), stranger_rate)
        return [
            Identification(tuple(box), nearest if sure else None, score, nearest)
            for box, (nearest, score, sure) in zip(boxes.tolist(), verdicts)
        ]

    def forget(self, name: str) -> None:
        """Remove a person, leaving no trace of them in the file."""
        with transaction(self.path, write=True) as store:
            if (spelt := store.spelling(name)) is None:
                raise InputError(
                    f"there is nobody called {name!r}. `esrjax info` lists the people."
                )
            store.remove(spelt)
            for other in store.namesakes(name):
                logger.warning("%r is enrolled too. Forget them as well if that is meant.", other)
            store.mark_changed(store.state()[0])
        self._cached = None, Roster()
        scrub(self.path)

    def people(self) -> dict[str, int]:
        """Each person's number of faces."""
        with transaction(self.path) as store:
            return store.counts()

    def roster(self) -> Roster:
        """Everyone's factors, rebuilt first if the features or the landmark model have changed."""
        with transaction(self.path) as store:
            recipe, revision = store.state()
            if recipe == self._recipe and revision != self._cached[0]:
                self._cached = revision, Roster().including(store.factors())
        if revision == self._cached[0]:
            return self._cached[1]
        with suppress(PermissionError), transaction(self.path, write=True) as store:
            self._bring_up_to_date(store)
            return Roster().including(store.factors())
        with transaction(self.path) as store:  # It is read-only, so only this copy is rebuilt.
            factors = {name: self._factors(store, name) for name in store.counts()}
        self._cached = revision, Roster().including(factors)
        return self._cached[1]

    def _read_photos(
        self, images: list[ImageLike], boxes: Sequence[BoxLike | None] | None, cropped: bool
    ) -> tuple[list[tuple[str, str, list[np.ndarray]]], list[str]]:
        """The label, fingerprint and portraits of each readable image; what ails the others."""
        if boxes is not None and len(boxes) != len(images):
            raise InputError(f"there are {len(images)} images but {len(boxes)} boxes.")
        photos, refused = [], []
        for index, image in enumerate(images):
            label = str(image) if isinstance(image, str | Path) else f"image {index}"
            try:
                pixels = as_image(image)
                with blaming(label):
                    box = None if boxes is None else boxes[index]
                    _, found = find_portraits(
                        self.model, pixels, box=box, cropped=cropped, strict=True
                    )
                photos.append((label, fingerprint(pixels), found))
            except InputError as error:
                refused.append(str(error))
        return photos, refused

    def _store(self, name: str, faces: list[tuple[str, np.ndarray]], *, correct: bool) -> int:
        with transaction(self.path, create=True) as store:
            self._bring_up_to_date(store)
            if (spelt := store.spelling(name) or name) != name:
                logger.warning("%r is taken to be %r, who is enrolled already.", name, spelt)
            name, (_, before) = spelt, store.state()
            added = sum(store.add_face(name, *face, correct=correct) for face in faces)
            if not added:
                return 0
            factors, after = self._learn(store, name), store.mark_changed(self._recipe)
        revision, roster = self._cached
        if revision == before:
            self._cached = after, roster.including({name: factors})
        return added

    def _factors(self, store: Store, name: str) -> nmf.Factors:
        features = describe(self.model, list(store.faces(name).values()))
        return nmf.add_samples({}, features, [name] * len(features), key=jax.random.key(0))[name]

    def _learn(self, store: Store, name: str) -> nmf.Factors:
        store.put_factors(name, factors := self._factors(store, name))
        return factors

    def _bring_up_to_date(self, store: Store) -> None:
        if store.state()[0] != self._recipe:
            if names := list(store.counts()):
                logger.info("Rebuilding %s from its portraits, for another model.", self.path)
            for name in names:
                self._learn(store, name)
            store.mark_changed(self._recipe)


def _as_list(images: ImageLike | Sequence[ImageLike]) -> list[ImageLike]:
    if isinstance(images, np.ndarray):
        is_one = images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
        return [images] if is_one else list(images)
    return (
        list(images) if isinstance(images, Iterable) and not isinstance(images, str) else [images]
    )
