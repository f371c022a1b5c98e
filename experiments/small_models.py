"""Small models on 300-W: the bundled model, its export and its confidence, OMP, size limits."""

from dataclasses import replace

import dlib
import dlib_peer
import jax
import numpy as np
from common import Setup, print_table, race, run_parts
from scipy.stats import spearmanr
from sklearn.linear_model import orthogonal_mp_gram
from sklearn.metrics import roc_auc_score

import compress
import esrjax
from esrjax.export.onnx import graphs, session
from esrjax.geometry.boxes import around, moved
from esrjax.inference.locating import with_boxes
from esrjax.models.file import to_bytes

KEY = jax.random.key(0)


def row(name: str, model: esrjax.Model, test: esrjax.Dataset) -> list[str]:
    return [
        name,
        f"{len(to_bytes(model)) / 1e3:,.0f} KB",
        f"{esrjax.evaluate(model, test).mean:.2f}",
    ]


def pursuit(setup: Setup) -> None:
    """OMP on the leaves of one stage of `paper`."""
    model = esrjax.train(setup.faces("train"), setup.config("paper", stages=1), key=KEY)
    leaves = np.asarray(model.stages.leaves.values).reshape(-1, 136)
    atoms = np.asarray(compress.sample_dictionary(leaves, 512, key=KEY))
    times = race(
        {
            "ours": lambda: jax.block_until_ready(compress.omp(leaves, atoms, 5)),
            "peer": lambda: orthogonal_mp_gram(
                atoms @ atoms.T, atoms @ leaves.T, n_nonzero_coefs=5
            ),
        },
        rounds=3,
    )
    print(
        f"OMP of {leaves.shape}: {times['ours']:.3f} s, "
        f"{times['peer'] / times['ours']:.1f}× scikit-learn"
    )


def size_limits(setup: Setup) -> None:
    training, test = map(setup.faces, ("train", "test"))
    rows = []
    for preset, limit in {"default": 500, "fast": 200}.items():
        whole = esrjax.train(training, esrjax.Config.preset(preset), key=KEY)
        for has, model in {"with": whole, "without": replace(whole, detector=None)}.items():
            small, report = esrjax.compress(model, data=training, max_size=1000 * limit, key=KEY)
            name = f"`{preset}` within {limit} KB, {has} its detector: {report.coding}"
            rows.append([*row(name, small, test), *confidence(small, test)])
    print_table(["", "Size", "Error", "AUC", "Spearman"], rows)


def confidence(model: esrjax.Model, test: esrjax.Dataset) -> list[str]:
    """The AUC of faces against the harder of textures and misplaced boxes; the rank correlation."""
    rng, count = np.random.default_rng(0), len(test)
    images = [esrjax.read_image(path) for path in test.images]
    directions = np.exp(2j * np.pi * rng.random((count, 1))).view(float)
    misplaced = moved(test.boxes, directions * rng.uniform(0.6, 0.8, (count, 1)), np.ones(count))

    def shuffled(image: np.ndarray) -> np.ndarray:
        """A texture unlike those of training: the photo's own 16-pixel tiles in random order."""
        rows, columns = np.array(image.shape) // 16
        tiles = image[: 16 * rows, : 16 * columns].reshape(rows, 16, columns, 16).swapaxes(1, 2)
        return np.block(
            [list(line) for line in rng.permutation(tiles.reshape(-1, 16, 16)).reshape(tiles.shape)]
        )

    scored, aucs = esrjax.evaluate(model, test), []
    for pictures, boxes in ((images, misplaced), (list(map(shuffled, images)), test.boxes)):
        scores = np.r_[
            scored.result.confidence, esrjax.align_batch(model, pictures, boxes).confidence
        ]
        aucs.append(roc_auc_score(np.arange(2 * count) < count, scores))
    return [f"{min(aucs):.4f}", f"{spearmanr(scored.errors, scored.result.confidence)[0]:.2f}"]


def bundled(setup: Setup) -> None:
    test = setup.faces("test")
    model, detected = esrjax.pretrained(), with_boxes(test, "detector", "research")
    cases = {
        "given boxes": test,
        f"the detector's boxes ({len(detected)} of {len(test)} found)": detected,
        "tight boxes": replace(test, boxes=around(test.points)),
    }
    print_table(["", "Size", "Error"], [row(name, model, case) for name, case in cases.items()])
    print("Confidence: AUC {}, Spearman {}".format(*confidence(model, test)))

    content = graphs(model)[0]
    runner, peer_path = session(content), str(dlib_peer.trained(test[::50])[0])
    images = [esrjax.read_image(path) for path in test.images]
    crops = [esrjax.crop(model, image, box).pixels for image, box in zip(images, test.boxes)]
    gaps = [runner.run(None, {"crop": c})[0] - esrjax.predict(model, c).points for c in crops]
    peer, rectangles = dlib.shape_predictor(peer_path), list(map(dlib_peer.rectangle, test.boxes))
    times = race(
        {
            "onnx": lambda: [runner.run(None, {"crop": crop}) for crop in crops],
            "dlib": lambda: list(map(peer, images, rectangles)),
            "load": lambda: jax.block_until_ready(esrjax.pretrained()),
            "dlib load": lambda: dlib.shape_predictor(peer_path),
        },
        rounds=5,
    )
    print(
        f"ONNX: {len(content) / len(to_bytes(model)):.2f}× the model file, "
        f"{np.linalg.norm(gaps, axis=2).mean():.4f} pixels from JAX, "
        f"{1e3 * times['onnx'] / len(crops):.2f} ms, "
        f"{times['dlib'] / times['onnx']:.2f}× dlib's speed\n"
        f"Loading: {1e3 * times['load']:.1f} ms, "
        f"1/{times['dlib load'] / times['load']:.0f} of dlib's time"
    )


if __name__ == "__main__":
    run_parts(__doc__, bundled, pursuit, size_limits)
