"""Recognition: accuracy beside the baselines, strangers, and speed beside scikit-learn."""

import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path

import face_sets
import jax
import numpy as np
from common import Setup, print_table, race, run_parts, seconds
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import esrjax
import nmf
from esrjax.data.images import grey
from esrjax.demonstration import portrait
from esrjax.recognition.background import DEFAULT_STRANGER_RATE
from esrjax.recognition.roster import Roster
from esrjax.recognition.store import transaction

SPLITS = 10
KEY = jax.random.key(0)
PHOTOS = {"orl": (2, 5), "feret": (2, 5), "pie": (7, 28)}


def peer_nmf(rank: int) -> decomposition.NMF:
    return decomposition.NMF(rank, solver="mu", beta_loss=1, max_iter=500, random_state=0)


def fisherfaces(samples: int) -> object:
    return make_pipeline(
        decomposition.PCA(min(samples - 1, 200), random_state=0),
        LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.1),
        KNeighborsClassifier(1, metric="cosine"),
    )


def accuracy(setup: Setup) -> None:
    """Every method on every set, as the mean of ten splits."""
    methods: dict[str, tuple[str, Callable[[int], object]]] = {
        "INMF, default": ("gradients", lambda _: nmf.INMFClassifier()),
        "Fisherfaces on our features": ("gradients", fisherfaces),
        "Fisherfaces on pixels": ("pixels", fisherfaces),
        "INMF on wavelet faces, our rule": ("wavelets", lambda _: nmf.INMFClassifier()),
    }
    rows = {name: [name] for name in methods}
    for name, counts in PHOTOS.items():
        images, labels = face_sets.load(setup.data, name)
        features = {kind: esrjax.face_features(images, kind) for kind in ("gradients", "wavelets")}
        features["pixels"] = images.reshape(len(images), -1).astype(np.float32)
        for count in counts:
            splits = [face_sets.split(labels, count, seed) for seed in range(SPLITS)]
            for method, (kind, make) in methods.items():
                x = features[kind]
                scores = [
                    make(s.sum()).fit(x[s], labels[s]).score(x[~s], labels[~s]) for s in splits
                ]
                rows[method].append(f"{100 * np.mean(scores):.1f}")
    print_table(["", *(f"{s.upper()} {n}" for s in PHOTOS for n in PHOTOS[s])], rows.values())


def strangers(setup: Setup) -> None:
    """The gallery's features and decision, on people who had no part in its calibration."""
    rows = []
    for name, sizes in {"orl": (1, 5, 20), "feret": (100,)}.items():
        images, labels = face_sets.load(setup.data, name)
        unseen = ~face_sets.for_calibration(labels)
        features, labels = face_sets.gallery_features(images[unseen]), labels[unseen]
        for size in sizes:
            rows.append([f"{size} from {name.upper()}"])
            for photos in (1, 5):
                rates = []
                for seed in range(max(SPLITS, 100 // size)):
                    people = np.random.default_rng(seed).permutation(np.unique(labels))[:size]
                    member = np.isin(labels, people)
                    used = member & face_sets.split(labels, photos, seed)
                    classes = nmf.add_samples({}, features[used], labels[used], key=KEY)
                    verdicts = Roster().including(classes).judge(features, DEFAULT_STRANGER_RATE)
                    nearest, _, named = map(np.array, zip(*verdicts))
                    right = named & (nearest == labels)
                    rates.append((named[~member].mean(), right[member & ~used].mean()))
                rows[-1] += [f"{rate:.1%}" for rate in np.mean(rates, axis=0)]
    print_table(
        ["Gallery", "1 photo: strangers", "members", "5 photos: strangers", "members"], rows
    )


def photos(setup: Setup) -> None:
    """The whole pipeline on LFW, whose subject is the face in the middle of each photo."""
    paths = sorted((setup.data / "recognition/lfw").glob("*/*.jpg"))
    names = np.array([path.parent.name for path in paths])
    images = [esrjax.read_image(path) for path in paths]
    subjects = []
    for image in images:
        boxes = esrjax.detect_faces(image)
        offsets = np.abs(boxes[:, :2] + boxes[:, 2:] - image.shape[::-1]).sum(axis=1)
        subjects.append(boxes[offsets.argmin()] if len(boxes) else None)

    def ask(gallery: esrjax.Gallery, chosen: np.ndarray, field: str) -> np.ndarray:
        answers = [gallery.identify(images[i], box=subjects[i]) for i in np.flatnonzero(chosen)]
        return np.array([getattr(faces[0], field) or "" if faces else "" for faces in answers])

    rates, refused = [], 0
    for seed in range(SPLITS):
        used, people = (
            face_sets.split(names, 5, seed),
            np.random.default_rng(seed).permutation(np.unique(names)),
        )
        member = np.isin(names, people[:5])
        with tempfile.TemporaryDirectory() as folder:
            gallery = esrjax.Gallery(Path(folder, "people.db"))
            for count, person in enumerate(people, 1):
                own = [images[i] for i in np.flatnonzero(used & (names == person))]
                refused += len(gallery.enroll(str(person), own).refused)
                if count == 5:
                    named = (ask(gallery, ~member, "name") != "").mean()
                    right = (ask(gallery, member & ~used, "name") == names[member & ~used]).mean()
            rates.append(((ask(gallery, ~used, "nearest") == names[~used]).mean(), named, right))
    print(
        "\nLFW: {:.1%} ranked first; with half the people left out, {:.1%} of strangers and {:.1%} "
        "of members named.".format(*np.mean(rates, axis=0)),
        f"{refused / (50 * SPLITS):.1%} of photos were refused at enrolment.",
    )


def speed(setup: Setup) -> None:
    """Run this part first or alone, so that our first fit has to compile."""
    rows = []
    for name, rank in (("pie", 64), ("feret", 32), ("orl", 16)):
        images, _ = face_sets.load(setup.data, name)
        x, results = images.reshape(len(images), -1) / 255, []
        for model in (nmf.NMF(rank), peer_nmf(rank)):
            codes = []
            took = seconds(lambda: codes.append(model.fit_transform(x)))  # noqa: B023
            results.append((took, float(nmf.kl_divergence(x, codes[0] @ model.components_))))
        (ours, our_loss), (theirs, their_loss) = results
        change = f"{our_loss / their_loss - 1:+.1%}"
        rows.append(
            [
                f"{name.upper()}, rank {rank}",
                f"{theirs:.1f} s",
                f"{ours:.2f} s ({theirs / ours:.1f}×)",
                change,
            ]
        )
    print_table(["NMF", "scikit-learn", "Ours, compilation included", "Our loss"], rows)

    images, labels = face_sets.load(setup.data, "feret")
    used, newcomer = face_sets.split(labels, 5, 0), labels == labels[0]
    for kind, x in (
        ("our features", esrjax.face_features(images)),
        ("pixels", images.reshape(len(images), -1) / 255),
    ):
        model = nmf.INMFClassifier().fit(x[used & ~newcomer], labels[used & ~newcomer])

        def add_and_match(model: nmf.INMFClassifier = model, x: np.ndarray = x) -> None:
            copy(model).partial_fit(x[used & newcomer], labels[used & newcomer]).predict(
                x[~used & newcomer]
            )

        ours = race({"ours": add_and_match}, rounds=21)["ours"]
        theirs = seconds(partial(peer_nmf(120).fit, x[used].astype(float)))
        print(
            f"Adding a person to FERET, on {kind}: {1e3 * ours:.1f} ms, "
            f"{theirs / ours:.0f}× a refit ({theirs:.1f} s)"
        )


def scale(_: Setup) -> None:
    """Generated galleries. Their rows are written directly, as enrolling would take minutes."""
    rng, rows = np.random.default_rng(0), []
    face = grey(portrait())[135:355:3, 155:375:3]
    for size in (100, 500, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            gallery = esrjax.Gallery(Path(folder, "people.db"))
            gallery.enroll("first", face, cropped=True)
            width = gallery.roster().factors["first"].bases.shape[1]
            with transaction(gallery.path, write=True) as store:
                for person in map(str, range(size)):
                    samples = rng.dirichlet(np.full(width, 20), 3).astype(np.float32)
                    for photo in "abc":
                        store.add_face(person, photo, face)
                    store.put_factors(person, nmf.Factors(samples, np.eye(3), samples))
            times = []
            for newcomer in "abcde":
                gallery = esrjax.Gallery(gallery.path)
                ask = partial(gallery.identify, face, cropped=True)
                times.append(
                    seconds(partial(gallery.enroll, newcomer, face, cropped=True)) + seconds(ask)
                )
            first = np.median(times)
            later = race({"later": ask})["later"]
            tracemalloc.start()
            esrjax.Gallery(gallery.path).identify(face, cropped=True)
            rows.append(
                [
                    size,
                    f"{first:.2f} s",
                    f"{1e3 * later:.1f} ms",
                    f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB",
                ]
            )
            tracemalloc.stop()
    print_table(["People", "Enrolling and the first query", "A later query", "Peak memory"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    run_parts(__doc__, speed, accuracy, strangers, photos, scale)
