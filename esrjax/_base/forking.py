"""What is left of JAX in a forked child, such as a worker of `multiprocessing` or a data loader.

A fork copies JAX's runtime but not its threads, so whatever is handed to them waits for ever.
Reading files and cutting crops need no JAX, and still work.
"""

import os
import sys

from esrjax._base.errors import InputError

_forked = False


def _note_fork() -> None:
    global _forked
    # JAX has no public way to ask whether it has started, short of starting it.
    _forked = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def in_forked_child() -> bool:
    """Whether this process was forked from one in which JAX had started."""
    return _forked


def refuse_in_forked_child(job: str) -> None:
    if _forked:
        raise InputError(
            f"{job} could hang, as this process was forked after JAX had started. Start workers "
            'with multiprocessing.get_context("spawn"), or in a data loader with '
            'multiprocessing_context="spawn".'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
