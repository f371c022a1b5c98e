"""Finding objects: a small convolutional network, and the merging of what it sees."""
