"""Landmark models by Explicit Shape Regression, in JAX.

`__init__.pyi` lists the public names. Each is imported on first use, so that the command line
starts without loading JAX.
"""

import lazy_loader

from esrjax._base import forking as _forking  # noqa: F401 (it must see every fork)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
