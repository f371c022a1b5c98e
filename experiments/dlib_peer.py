"""dlib's shape predictor, as the peer: its defaults, on the mirrored set with 10 starts each.

Its threaded trainer upsets NumPy's reference counts, so training runs in a process of its own.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import dlib
import numpy as np
from common import RESULTS, hardware, seconds

import esrjax
from esrjax.faces.schemes import IBUG_68
from esrjax.parallel import cores
from esrjax.symmetry import mirrored


def rectangle(box: np.ndarray) -> dlib.rectangle:
    return dlib.rectangle(*np.round(box).astype(int).tolist())


def points(found: dlib.full_object_detection) -> np.ndarray:
    return np.array([(point.x, point.y) for point in found.parts()], float)


def model_path(folder: Path) -> Path:
    identity = repr((hardware(), dlib.__version__, esrjax.load_dataset(folder).names))
    return RESULTS / f"dlib-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.dat"


def trained(folder: Path) -> tuple[Path, float]:
    """dlib's model of a set and the seconds it took, decoding aside. Both are kept between runs."""
    path = model_path(folder)
    if not path.with_suffix(".json").exists():
        print("Training dlib, which takes several minutes.", file=sys.stderr)
        subprocess.run([sys.executable, __file__, folder], check=True)
    return path, json.loads(path.with_suffix(".json").read_text())["seconds"]


def _train(folder: Path) -> None:
    data, images, objects = esrjax.load_dataset(folder), [], []
    for path, shape, box in zip(data.images, data.points, data.boxes):
        image = esrjax.read_image(path)
        across = np.array([image.shape[1] - 1, 0])
        flipped_box = (box[[2, 1, 0, 3]].reshape(2, 2) * (-1, 1) + across).ravel()
        flipped = image[:, ::-1].copy(), mirrored(shape, IBUG_68.mirror) + across, flipped_box
        for pixels, truth, frame in ((image, shape, box), flipped):
            parts = [dlib.point(x, y) for x, y in truth.round().astype(int).tolist()]
            images.append(pixels)
            objects.append([dlib.full_object_detection(rectangle(frame), parts)])
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount, options.num_threads = 10, cores()
    models, path = [], model_path(folder)
    took = seconds(lambda: models.append(dlib.train_shape_predictor(images, objects, options)))
    models[0].save(str(path))
    path.with_suffix(".json").write_text(json.dumps({"seconds": took}))
    os._exit(0)


if __name__ == "__main__":
    _train(Path(sys.argv[1]))
