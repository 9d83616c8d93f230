"""Scores as a table, and pictures to go with them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from refresher_trainer.scoring.comparison import BIN_COUNTS, Score
from refresher_trainer.scoring.feature_extraction import EVERYONE, FaceFeatures

SHEET_FACES = 12


def table(scores: Sequence[Score]) -> list[str]:
    """Everyone's scores, as the lines of a Markdown table."""
    heading = ["", "Faces", "Age shift", "Identity", "Change", "Hair level", "Line energy", "KID"]
    heading += [f"NDB/K, JS at {count}" for count in BIN_COUNTS]
    rows = [heading, ["---"] * len(heading), *(_cells(s) for s in scores if s.group == EVERYONE)]
    return [f"| {' | '.join(cells)} |" for cells in rows]


def _cells(score: Score) -> list[str]:
    measures = (score.identity_cosine, score.pixel_change, score.hair_level, score.line_energy)
    return [
        score.row,
        str(score.faces),
        f"{score.age_shift:+.1f} ± {score.age_shift_se}",
        *("-" if value is None else str(value) for value in measures),
        f"{score.kid:.2f}",
        *(
            f"{score.ndb_over_k[k]:.2f} ± {score.ndb_over_k_sd[k]:.2f}, "
            f"{score.js[k]:.3f} ± {score.js_sd[k]:.3f}"
            for k in score.js
        ),
    ]


def save_contact_sheet(sets: Iterable[FaceFeatures], picture: Path) -> None:
    rows = [np.hstack(list(seen.crops[:SHEET_FACES])) for seen in sets]
    Image.fromarray(np.vstack(rows)).save(picture)


def plot_losses(log: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    stages = defaultdict(list)
    for line in map(json.loads, log.read_text().splitlines()):
        stages[line.pop("stage", "")].append(line)
    figure = Figure((9, 4 * len(stages)), layout="constrained")
    for row, (stage, lines) in enumerate(stages.items(), 1):
        axes, window = figure.add_subplot(len(stages), 1, row), max(1, len(lines) // 50)
        for name in [name for name in lines[0] if name != "step"]:
            values = np.convolve([line[name] for line in lines], np.ones(window) / window, "valid")
            axes.plot([line["step"] for line in lines[window - 1 :]], values, label=name)
        axes.set(title=stage, xlabel="step", ylabel=f"loss, over {window} steps", yscale="log")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(picture)
