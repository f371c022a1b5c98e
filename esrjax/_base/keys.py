"""Randomness on the host, from the same keys that JAX takes."""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray


def host_rng(key: PRNGKeyArray, *purpose: int) -> np.random.Generator:
    """A generator for the choices that are made on the host, where JAX would only compile."""
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)), *purpose])
