"""The whole pipeline as plain C. Its arithmetic is printed from the jaxprs of the JAX functions."""
