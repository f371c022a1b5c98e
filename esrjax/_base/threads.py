"""Using all cores. OpenCV, NumPy and JAX release the interpreter while they work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def cores() -> int:
    """The cores that this process may run on, up to a number that decoding can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, 16)


def ordered_map[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[Result]:
    """`map` on threads. It runs only a little ahead, so an error or Ctrl-C ends it promptly."""
    threads = cores() + 1  # One can prepare a job while the others wait for a file or the device.
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
