"""Reading and writing video files."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from esrjax.errors import InputError
from esrjax.files import drafting

logger = logging.getLogger(__name__)

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


def read_video(path: Path) -> tuple[Iterator[np.ndarray], float]:
    """A file's RGB frames, and how many there are to a second."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such video file.")
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    declared = capture.get(cv2.CAP_PROP_FRAME_COUNT)

    def frames() -> Iterator[np.ndarray]:
        count = 0
        while (read := capture.read())[0]:
            count += 1
            yield cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
        capture.release()
        if not count:
            raise InputError(f"{path}: this is not a readable video.")
        if count < 0.9 * declared:
            logger.warning("%s ends after %d of %d frames. Is it cut short?", path, count, declared)

    return frames(), max(capture.get(cv2.CAP_PROP_FPS), 0) or 25.0


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that takes RGB frames. The file appears when the block ends well."""
    if not (codec := _CODECS.get(path.suffix.lower())):
        raise InputError(f"{path}: a video's name must end in one of {', '.join(_CODECS)}.")
    writer = cv2.VideoWriter()
    with drafting(path) as draft:

        def write(frame: np.ndarray) -> None:
            settings = cv2.VideoWriter.fourcc(*codec), rate, frame.shape[1::-1]
            if not (writer.isOpened() or writer.open(str(draft), *settings)):
                raise InputError(f"{path}: OpenCV cannot write this video.")
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

        try:
            yield write
        finally:
            writer.release()
