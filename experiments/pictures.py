"""Draw the README's picture: the portrait as it is, turned, and partly covered."""

from pathlib import Path

import cv2
import numpy as np

import esrjax
from esrjax.data.images import write_image
from esrjax.demonstration import portrait


def main() -> None:
    plain = cv2.resize(
        portrait()[60:420, 85:445], None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC
    )
    turn = cv2.getRotationMatrix2D((270, 270), 35, 1)
    turned = cv2.warpAffine(plain, turn, (540, 540), borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.rectangle(plain.copy(), (265, 290), (420, 430), (70, 80, 95), cv2.FILLED)
    panels = []
    for image in (plain, turned, covered):
        boxes, found = esrjax.align_all(esrjax.pretrained("open"), image)
        panels.append(esrjax.draw(image, found.points, boxes, found.uncertainty)[50:490, 70:470])
    write_image(Path(__file__).parents[1] / "docs/portrait.jpg", np.hstack(panels))


if __name__ == "__main__":
    main()
