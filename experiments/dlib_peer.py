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
from esrjax._base.threads import cores
from esrjax.geometry.schemes import IBUG_68
from esrjax.geometry.symmetry import mirrored

# From Debian's libdlib-data. It was trained on 300-W's test set, so it serves for timings only.
PUBLISHED = Path("/usr/share/dlib/shape_predictor_68_face_landmarks.dat")


def rectangle(box: np.ndarray) -> dlib.rectangle:
    return dlib.rectangle(*np.round(box).astype(int).tolist())


def points(found: dlib.full_object_detection) -> np.ndarray:
    return np.array([(point.x, point.y) for point in found.parts()], float)


def trained(data: esrjax.Dataset) -> tuple[Path, float]:
    """dlib's model of a set and the seconds it took, decoding aside. Both are kept between runs."""
    identity = repr((hardware(), dlib.__version__, data.points.tolist(), data.boxes.tolist()))
    path = RESULTS / f"dlib-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.dat"
    if not path.with_suffix(".json").exists():
        print("Training dlib, which can take several minutes.", file=sys.stderr)
        esrjax.save_dataset(data, path.with_suffix(".csv"), force=True)
        subprocess.run([sys.executable, __file__, path], check=True)
    return path, json.loads(path.with_suffix(".json").read_text())["seconds"]


def for_timing(faces: esrjax.Dataset) -> dlib.shape_predictor:
    """With dlib's default number of trees, and so its speed, but trained on a few of the faces."""
    return dlib.shape_predictor(str(trained(faces[::50])[0]))


def _train(path: Path) -> None:
    data, images, objects = esrjax.load_dataset(path.with_suffix(".csv")), [], []
    for file, shape, box in zip(data.images, data.points, data.boxes):
        views = [(image := esrjax.read_image(file), shape, box)]
        if data.landmarks == len(IBUG_68.mirror):
            across = np.array([image.shape[1] - 1, 0])
            flipped_box = (box[[2, 1, 0, 3]].reshape(2, 2) * (-1, 1) + across).ravel()
            flipped = mirrored(shape, IBUG_68.mirror) + across
            views.append((image[:, ::-1].copy(), flipped, flipped_box))
        for pixels, truth, frame in views:
            parts = [dlib.point(x, y) for x, y in truth.round().astype(int).tolist()]
            images.append(pixels)
            objects.append([dlib.full_object_detection(rectangle(frame), parts)])
    options, models = dlib.shape_predictor_training_options(), []
    options.oversampling_amount, options.num_threads = 10, cores()
    took = seconds(lambda: models.append(dlib.train_shape_predictor(images, objects, options)))
    models[0].save(str(path))
    path.with_suffix(".json").write_text(json.dumps({"seconds": took}))
    os._exit(0)


if __name__ == "__main__":
    _train(Path(sys.argv[1]))
