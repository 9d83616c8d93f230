"""Save a training run as it goes, and resume it only as the run that it was."""

import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from refresher.errors import RefresherError
from refresher_trainer.dataset import as_images
from refresher_trainer.training_task import Job

CHECKPOINT = "checkpoint.pt"
LOSS_LOG = "losses.jsonl"
# A larger checkpoint is written less often, within these bounds.
BYTES_A_SECOND, SOONEST_SECONDS, LATEST_SECONDS = 1e6, 120, 1800


@dataclass
class Progress:
    """Of one stage."""

    steps: int = 0
    seconds: float = 0.0
    stopped_early: bool = False


class Checkpoints:
    def __init__(self, job: Job, out: Path, seed: int) -> None:
        self._job, self._out = job, out
        self._log: list[dict[str, Any]] = []
        # A run may be given more steps. Any other change would make it a different run.
        recipe = {name: x for name, x in asdict(job.recipe).items() if not name.endswith("steps")}
        self._run = {"model": job.name, "faces": job.faces.fingerprint, "seed": seed, **recipe}
        out.mkdir(parents=True, exist_ok=True)
        self.progress = self._restore() if (out / CHECKPOINT).exists() else {}
        self._due = time.monotonic() + SOONEST_SECONDS

    def record(self, stage: str, losses: dict[str, float], *, last: bool) -> None:
        """Note a step, and save if it is time to."""
        self._log.append({"stage": stage, "step": self.progress[stage].steps, **losses})
        if last or time.monotonic() > self._due:
            self._save()
            self._save_sheet(self._out / f"sheet-{stage}-{self.progress[stage].steps:06}.jpg")
            self._due = time.monotonic() + interval((self._out / CHECKPOINT).stat().st_size)

    def _restore(self) -> dict[str, Progress]:
        saved = torch.load(self._out / CHECKPOINT, map_location="cpu", weights_only=True)
        began = saved.get("run", {})
        for name, value in self._run.items():
            if began.get(name) != value:
                raise RefresherError(
                    f"{self._out} holds a run with {name} = {began.get(name, 'unknown')}, "
                    f"not {value}; resume it as it was, or use another folder"
                )
        self._job.load_state_dict(saved["networks"])
        for name, optimiser in self._job.optimisers.items():
            optimiser.load_state_dict(saved["optimisers"][name])
        return {stage: Progress(**each) for stage, each in saved["progress"].items()}

    def _save(self) -> None:
        state = {
            "run": self._run,
            "networks": self._job.state_dict(),
            "optimisers": {name: each.state_dict() for name, each in self._job.optimisers.items()},
            "progress": {stage: asdict(each) for stage, each in self.progress.items()},
        }
        torch.save(state, self._out / "checkpoint.tmp")
        os.replace(self._out / "checkpoint.tmp", self._out / CHECKPOINT)
        with (self._out / LOSS_LOG).open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in self._log)
        self._log.clear()

    def _save_sheet(self, path: Path) -> None:
        torch.manual_seed(0)
        with torch.no_grad():
            rows = [np.hstack(list(as_images(row))) for row in self._job.eval().sheet()]
        self._job.train()
        Image.fromarray(np.vstack(rows)).save(path, quality=92)


def interval(size: int) -> float:
    """Seconds between checkpoints of this many bytes."""
    return float(np.clip(size / BYTES_A_SECOND, SOONEST_SECONDS, LATEST_SECONDS))
