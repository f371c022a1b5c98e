"""What is particular to faces."""
