"""Every preset beside dlib on 300-W: error, size, and the speed of training and aligning."""

from collections.abc import Callable
from functools import partial

import dlib
import dlib_peer
import numpy as np
from common import RESULTS, cold_command, hardware, parser, print_table, race
from trials import face_error, with_rough_boxes

import esrjax
from esrjax.learning.config import PRESETS


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--presets", nargs="+", default=list(PRESETS), choices=list(PRESETS))
    options = arguments.parse_args()
    training, test = options.data / "300w/train", esrjax.load_dataset(options.data / "300w/test")
    images = [esrjax.read_image(path) for path in test.images]
    rough = with_rough_boxes(test).boxes

    def errors(align: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[str]:
        fits = [np.array(list(map(align, images, boxes))) for boxes in (test.boxes, rough)]
        return [f"{face_error(shapes, test):.2f}" for shapes in fits]

    peer_path, peer_seconds = dlib_peer.trained(esrjax.load_dataset(training))
    # Before this process grows: a child's peak memory starts from its parent's.
    paths = {preset: RESULTS / f"{preset}.esr" for preset in options.presets}
    costs = {
        preset: cold_command("train", training, "--preset", preset, "--out", path, "--force")
        for preset, path in paths.items()
    }
    peer = dlib.shape_predictor(str(peer_path))
    rectangles = [dlib_peer.rectangle(box) for box in test.boxes]
    models = {preset: esrjax.load(path) for preset, path in paths.items()}

    def loop(align: Callable[..., object], boxes: list) -> Callable[[], object]:
        return lambda: list(map(align, images, boxes))

    # dlib is timed without turning its result into an array, which would add to its time.
    jobs = {"dlib": loop(peer, rectangles)}
    for preset, model in models.items():
        jobs[preset] = loop(partial(esrjax.align, model), list(test.boxes))
        jobs[f"{preset} batch"] = partial(esrjax.align_batch, model, images, test.boxes)
    times = race(jobs)

    def speed(job: str) -> str:
        return f"{1e3 * times[job] / len(test):.3f} ms ({times['dlib'] / times[job]:.1f}×)"

    peer_errors = errors(lambda image, box: dlib_peer.points(peer(image, dlib_peer.rectangle(box))))
    peer_size = f"{peer_path.stat().st_size / 1e6:.1f} MB"
    rows = [["dlib", *peer_errors, peer_size, f"{peer_seconds:.0f} s", "", speed("dlib"), ""]]
    for preset, model in models.items():
        took, peak = costs[preset]
        rows.append(
            [
                f"`{preset}`",
                *errors(lambda image, box, model=model: esrjax.align(model, image, box).points),
                f"{paths[preset].stat().st_size / 1e6:.2f} MB",
                f"{took:.1f} s ({peer_seconds / took:.1f}×)",
                f"{peak:.1f} GB",
                speed(preset),
                speed(f"{preset} batch"),
            ]
        )
    print(hardware())
    print_table(
        ["", "Error", "Rough boxes", "Size", "Training", "Memory", "`align`", "`align_batch`"], rows
    )


if __name__ == "__main__":
    main()
