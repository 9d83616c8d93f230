"""Train and score the models that `refresher` runs. Needs the `train` extra."""
