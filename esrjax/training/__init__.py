"""The host's side of training: preparation, validation, checkpoints, clusters and fine-tuning."""
