"""The model and its prediction, in pure JAX. Nothing here knows of faces, files or training."""
