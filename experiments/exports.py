"""The exported C and WebAssembly beside dlib, each on one thread."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import cv2
import dlib
import dlib_peer
import jax
import numpy as np
from common import Setup, print_table, race, run_parts, shown_time
from trials import face_error

import esrjax
from esrjax.demonstration import portrait
from esrjax.export.c.binding import Library
from esrjax.export.c.library import c_files

_IN_NODE = """
import { readFileSync } from "node:fs";
import { load } from "./landmarks.js";
const model = await load(), image = { data: readFileSync("frame"), width: 640, height: 480 };
const found = model.alignAll(image);
for (const job of [0, 69].map((smallest) => () => model.alignAll(image, { smallest })).concat(
  () => model.follow(image, found),
)) {
  const times = Array.from({ length: 41 }, () => -performance.now() + (job(), performance.now()));
  console.log(times.sort((a, b) => a - b)[20] / 1000);
}
"""


def camera_frame() -> np.ndarray:
    return cv2.copyMakeBorder(portrait()[:480], 0, 0, 64, 64, cv2.BORDER_REFLECT)


def built(model: esrjax.Model) -> tuple[Library, int]:
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3", "-march=native", "-s"
        library = Library.built(c_files(model), model.landmarks, Path(folder), *flags)
        return library, Path(folder, "library.so").stat().st_size


def native(setup: Setup) -> None:
    test, model, frame = setup.faces("test"), esrjax.pretrained(), camera_frame()
    images, (library, size) = list(map(esrjax.read_image, test.paths)), built(model)
    peer, hog = dlib_peer.for_timing(test), dlib.get_frontal_face_detector()
    rectangles = list(map(dlib_peer.rectangle, test.boxes))
    pairs = {
        "Landmarks from a box, crop included": (
            lambda: list(map(library.align, images, test.boxes)),
            lambda: list(map(peer, images, rectangles)),
            len(test),
        )
    }
    pairs["The same by `align`, in Python"] = (
        lambda: list(map(partial(esrjax.align, model), images, test.boxes)),
        *pairs["Landmarks from a box, crop included"][1:],
    )
    for smallest, doublings in ((72, 0), (36, 1), (22, 1)):
        pairs[f"A photo of 640 × 480, faces from {smallest} px"] = (
            lambda least=smallest: library.align_all(frame, least),
            lambda count=doublings: [peer(frame, box) for box in hog(frame, count)],
            1,
        )
    rows = []
    for name, (ours, theirs, count) in pairs.items():
        own, other = race({"ours": ours, "theirs": theirs}).values()
        rows.append(
            [name, shown_time(own / count), shown_time(other / count), f"{other / own:.1f}×"]
        )
    print_table(["", "C", "dlib", "Speed"], rows)
    error = face_error(
        np.array([library.align(*each)["points"] for each in zip(images, test.boxes)]), test
    )
    print(f"\n{size:,} bytes, and {len(library.scratch):,} of scratch.")
    print(f"Error {error:.3f}, and in JAX {esrjax.evaluate(model, test).mean:.3f}.")


def small(setup: Setup) -> None:
    training, test, key = setup.faces("train"), setup.faces("test"), jax.random.key(0)
    model = esrjax.train(training, esrjax.Config.preset("fast"), key=key)
    library, size = built(esrjax.compress(model, data=training, max_size=265_000, key=key)[0])
    points = [
        library.align(esrjax.read_image(path), box)["points"]
        for path, box in zip(test.paths, test.boxes)
    ]
    print(f"`fast`, compressed: {size:,} bytes, error {face_error(np.array(points), test):.2f}")


def web(_: Setup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        size = sum(
            path.stat().st_size for path in esrjax.export_model(esrjax.pretrained(), folder, "web")
        )
        cv2.cvtColor(camera_frame(), cv2.COLOR_RGB2RGBA).tofile(Path(folder, "frame"))
        Path(folder, "time.mjs").write_text(_IN_NODE)
        times = subprocess.check_output(["node", "time.mjs"], cwd=folder, text=True).split()
    header = ["Folder", "Faces from 22 px", "From 69 px", "Following"]
    print_table(header, [[f"{size / 1e6:.2f} MB", *map(shown_time, map(float, times))]])


if __name__ == "__main__":
    run_parts(__doc__, native, small, web)
