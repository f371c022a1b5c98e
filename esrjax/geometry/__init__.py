"""Shapes and boxes: similarity fits, framing, symmetry, landmark schemes and errors."""
