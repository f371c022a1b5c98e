"""Make the mean 3-D face that `head_pose` uses, from FairFace's points and depths."""

from pathlib import Path

import numpy as np
from common import parser
from scipy.linalg import orthogonal_procrustes

import esrjax
from esrjax.geometry import head_pose
from esrjax.geometry.schemes import IBUG_68

HEADER = (
    "The mean of FairFace's faces (Karkkainen and Joo, CC BY 4.0), as model-labelled by MediaPipe."
)


def main() -> None:
    data = parser(__doc__).parse_args().data / "fairface"
    faces = esrjax.load_dataset(data / "train")
    order = [row.split(",")[0] for row in (data / "train/boxes.csv").read_text().splitlines()[1:]]
    depths = dict(zip(order, np.load(data / "train-depth.npy")))
    shapes = np.dstack([faces.points, [depths[path.name] for path in faces.paths]])
    shapes = np.concatenate([shapes, shapes[:, IBUG_68.mirror] * (-1, 1, 1)])
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    mean = shapes.mean(axis=0)
    for _ in range(3):
        mean = np.mean([each @ orthogonal_procrustes(each, mean)[0] for each in shapes], axis=0)
    path = Path(head_pose.__file__).with_name("mean_face.txt")
    np.savetxt(path, mean / np.ptp(mean[:, 0]), "%.4f", header=HEADER)


if __name__ == "__main__":
    main()
