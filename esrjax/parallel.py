"""How many threads to use."""

import os


def cores() -> int:
    """The cores that this process may run on, up to a number that decoding can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, 16)
