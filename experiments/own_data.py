"""The jobs that users bring: tilted faces, missing points and video."""

from dataclasses import replace

import dlib
import dlib_peer
import jax
import numpy as np
from common import Setup, print_table, race, run_parts
from trials import rolled

import esrjax
from esrjax.data.images import grey
from esrjax.demonstration import portrait

KEY = jax.random.key(0)


def faces(setup: Setup) -> None:
    training, test = map(setup.faces, ("train", "test"))
    rng, model = np.random.default_rng(0), esrjax.train(training, key=KEY)
    removed = rng.random(training.known.shape) < 0.2
    gappy = replace(training, points=np.where(removed[..., None], np.nan, training.points))
    errors = {
        "`default`": esrjax.evaluate(model, test).mean,
        "Test faces rolled within ±30°": esrjax.evaluate(model, rolled(test)).mean,
        "20% of training points removed": esrjax.evaluate(esrjax.train(gappy, key=KEY), test).mean,
    }
    rows = [[name, f"{e:.2f}", f"{e / errors['`default`'] - 1:+.1%}"] for name, e in errors.items()]
    print_table(["", "Error", "Change"], rows)


def video(setup: Setup) -> None:
    rng, photo = np.random.default_rng(0), portrait()
    still = np.pad(photo, ((60, 60), (384, 384), (0, 0)), mode="edge")
    noise = (4 * rng.standard_normal(still.shape, np.float32) for _ in range(100))
    frames = [np.clip(still + grain, 0, 255).astype(np.uint8) for grain in noise]
    detector = dlib.get_frontal_face_detector()
    predictor = dlib_peer.for_timing(setup.faces("test"))
    model, results = esrjax.pretrained(), {}

    def peer() -> None:
        results["dlib"] = [
            dlib_peer.points(predictor(f, detector(f, 0)[0])) for f in map(grey, frames)
        ]

    def ours() -> None:
        tracker = esrjax.Tracker(model)
        results["ours"] = [tracker.update(frame)[0].points for frame in frames]

    times = race({"dlib": peer, "ours": ours}, rounds=2)
    jitter = {k: np.linalg.norm(np.diff(v, axis=0), axis=2).mean() for k, v in results.items()}
    rows = [
        [name, f"{jitter[name]:.3f} pixels", f"{len(frames) / times[name]:.0f}"] for name in times
    ]
    print_table(["A still face at 720p", "Jitter", "Frames a second"], rows)


if __name__ == "__main__":
    run_parts(__doc__, faces, video)
