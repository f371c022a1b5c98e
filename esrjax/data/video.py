"""Reading and writing video files."""

import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from esrjax._base.errors import InputError
from esrjax._base.files import drafting

logger = logging.getLogger(__name__)

# Browsers play the first two. OpenCV comes with no encoder of H.264.
_CODECS = {".webm": "VP80", ".mp4": "vp09", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_MATROSKA_LENGTH = re.compile(rb"\x1a\x45\xdf\xa3.*?\x18\x53\x80\x67\x01(.{7})", re.DOTALL)
_COUNT_THEIR_FRAMES = (".avi", ".mp4", ".m4v", ".mov", ".3gp")
_SLACK_FRAMES = 2.5
_AHEAD = 6


def _opened(path: Path, *settings: int) -> cv2.VideoCapture:
    return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG, settings)


def _next_frame(capture: cv2.VideoCapture) -> tuple[np.ndarray, float] | None:
    """Its pixels, and its time in seconds."""
    if not (read := capture.read())[0]:
        return None
    return cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000


Frames = Iterator[tuple[np.ndarray, float]]


def read_camera(number: int) -> tuple[Frames, float]:
    """As `read_video`. Nothing is read ahead, as that would only delay the results."""
    if not (capture := cv2.VideoCapture(number)).isOpened():
        raise InputError(
            f"camera {number} cannot be opened. Cameras count from 0. Check that it is plugged in, "
            "that no other program has it, and that this one is allowed to."
        )

    def frames() -> Frames:
        began = time.monotonic()
        try:
            while read := _next_frame(capture):
                yield read[0], time.monotonic() - began
        finally:
            capture.release()
        logger.warning("Camera %d has stopped.", number)

    return frames(), _rate_of(capture)


def _rate_of(capture: cv2.VideoCapture) -> float:
    return max(capture.get(cv2.CAP_PROP_FPS), 0) or 25.0


def read_video(path: Path) -> tuple[Frames, float]:
    """A file's RGB frames with their times in seconds, and how many there are to a second."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such video file.")
    capture = _opened(path)
    declared, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), _rate_of(capture)

    def frames() -> Frames:
        count, seconds = 0, 0.0
        # Decoding a frame takes as long as following an object in it, so it runs ahead.
        with ThreadPoolExecutor(1) as pool:
            coming = deque(pool.submit(_next_frame, capture) for _ in range(_AHEAD))
            while read := coming.popleft().result():
                coming.append(pool.submit(_next_frame, capture))
                count, seconds = count + 1, read[1]
                yield read
        capture.release()
        if not count:
            raise InputError(f"{path}: this is not a readable video.")
        # At a variable rate, the count may be no more than the duration times the highest rate.
        if max(count, seconds * rate + _SLACK_FRAMES) < declared and not _is_whole(path, declared):
            logger.warning(
                "%s is cut short: it ends after %d of about %d frames.", path, count, declared
            )

    return frames(), rate


def _is_whole(path: Path, declared: float) -> bool:
    """A sound file may hide frames that were trimmed, or have sound that outlasts its pictures."""
    with path.open("rb") as file:
        if segment := _MATROSKA_LENGTH.match(file.read(128)):
            return segment.end() + int.from_bytes(segment[1]) <= path.stat().st_size
    return path.suffix.lower() not in _COUNT_THEIR_FRAMES or _stored_frames(path) >= declared


def _stored_frames(path: Path) -> int:
    capture = _opened(path, cv2.CAP_PROP_FORMAT, -1)  # This leaves them undecoded.
    return sum(iter(capture.grab, False))


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that takes RGB frames. The file appears when the block ends well."""
    if not (codec := _CODECS.get(path.suffix.lower())):
        raise InputError(f"{path}: a video's name must end in one of {', '.join(_CODECS)}.")
    writer, count = cv2.VideoWriter(), 0
    with drafting(path) as draft:

        def write(frame: np.ndarray) -> None:
            nonlocal count
            settings = cv2.VideoWriter.fourcc(*codec), rate, frame.shape[1::-1]
            if not (writer.isOpened() or writer.open(str(draft), *settings)):
                raise InputError(f"{path}: OpenCV cannot write this video.")
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            count += 1

        try:
            yield write
        finally:
            writer.release()
        # OpenCV reports no failure to write, so the frames are counted, and the room is tried.
        if not (_has_room(draft) and _stored_frames(draft) == count):
            raise InputError(f"{path} could not be written whole. Is the disk full?")


def _has_room(path: Path) -> bool:
    try:
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            file.write(b"\0")
            file.truncate(size)
            os.fsync(file.fileno())
    except OSError:
        return False
    return True
