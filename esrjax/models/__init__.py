"""The model file, and the bundled model."""
