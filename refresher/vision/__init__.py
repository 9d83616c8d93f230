"""From a photo's bytes to a face and its vector."""
