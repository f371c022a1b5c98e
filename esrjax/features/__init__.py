"""What a stage sees of a crop: channels, and the probes that read them."""
