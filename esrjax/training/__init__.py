"""Learning a model from annotated images."""
