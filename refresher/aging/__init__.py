"""Ways to age a face. Each predicts a change on a small crop, which is added to the photo."""
