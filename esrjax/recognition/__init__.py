"""Recognising faces: their features, and the gallery."""
