"""The aging methods. It imports none of them, so that `--help` stays quick.

A method is a row here, `refresher/aging/<name>.py`, whose `METHOD` runs it, and
`refresher_trainer/jobs/<name>.py`, whose `JOB` and `PRESETS` train it.
"""

from typing import NamedTuple


class MethodSpec(NamedTuple):
    summary: str
    helpers: tuple[str, ...] = ()
    """The shipped models that it draws with. If one changes, every gallery is aged afresh."""
    revision: str = ""
    """Change it when the method's code changes its pictures, to the same effect."""


DEFAULT_METHOD = "residual"
METHODS = {
    DEFAULT_METHOD: MethodSpec("our own aging generator", ("contours", "masks", "lines"), "2"),
    "bitrack": MethodSpec("BiTrackGAN, or one of its two baselines", ("contours", "masks")),
    "edge": MethodSpec("edge-map aging, or its ablation", ("contours", "masks")),
}
