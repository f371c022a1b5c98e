"""Learning a cascade, as pure functions."""
