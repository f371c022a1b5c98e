"""Nonnegative matrix factorisation: plain, class by class, and incremental.

`plain` and `inmf` have the same `init` and `update`, and each a `fit`. The estimators `NMF` and
`INMFClassifier` load scikit-learn on first use.
"""

from typing import TYPE_CHECKING, Any

from nmf import inmf as inmf
from nmf import plain as plain
from nmf.classes import Factors as Factors
from nmf.classes import add_samples as add_samples
from nmf.classes import remove_class as remove_class
from nmf.inmf import Settings as Settings
from nmf.matching import Matcher as Matcher
from nmf.matching import matcher as matcher
from nmf.measures import kl_divergence as kl_divergence
from nmf.measures import sparseness as sparseness
from nmf.samples import Masked as Masked
from nmf.samples import Sparse as Sparse

if TYPE_CHECKING:
    from nmf.estimators import NMF as NMF
    from nmf.estimators import INMFClassifier as INMFClassifier
else:

    def __getattr__(name: str) -> Any:
        if name not in ("NMF", "INMFClassifier"):
            raise AttributeError(f"module 'nmf' has no attribute {name!r}")
        from nmf import estimators

        return getattr(estimators, name)
