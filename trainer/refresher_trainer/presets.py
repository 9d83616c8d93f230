"""Find a model's job and presets, which `jobs/<name>.py` declares, and train it."""

import importlib
import json
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

import torch
from pydantic import TypeAdapter, ValidationError

from refresher.errors import InvalidRequest
from refresher.model_loader import Models
from refresher_trainer import export, loop
from refresher_trainer.checkpoints import Progress
from refresher_trainer.dataset import FaceDataset
from refresher_trainer.training_task import Job, TrainingConfig


def recipe(model: str, preset: str, changes: Sequence[str] = ()) -> TrainingConfig:
    """A preset with `changes` such as `batch=8` or `groups=[[20,29],[60,69]]`, in TOML."""
    presets: dict[str, TrainingConfig] = _module(model).PRESETS
    if preset not in presets:
        raise InvalidRequest(f"{model} has the presets {', '.join(presets)}, not {preset}")
    chosen = asdict(presets[preset])
    try:
        wanted = tomllib.loads("\n".join(changes))
    except tomllib.TOMLDecodeError as error:
        raise InvalidRequest(f"--set takes NAME=VALUE in TOML: {error}") from None
    if unknown := [name for name in wanted if name not in chosen]:
        raise InvalidRequest(f"--set {unknown[0]}: {model} has only {', '.join(chosen)}")
    try:
        # As JSON, a strict check takes a list for a tuple, but neither "8" nor true for a number.
        text = json.dumps(chosen | wanted, default=str)
        return TypeAdapter(type(presets[preset])).validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidRequest(f"--set {first['loc'][0]}: {first['msg']}") from None


def job(
    model: str, recipe: TrainingConfig, faces: FaceDataset, device: torch.device, models: Models
) -> Job:
    if device.type == "cuda":
        loop.make_cuda_repeatable()
    kind: type[Job] = _module(model).JOB
    return kind(faces, recipe, device, models)


def train(
    model: str,
    chosen: TrainingConfig,
    faces: Path,
    out: Path,
    models: Models,
    minutes: float | None = None,
    device: str | None = None,
    seed: int = 0,
) -> dict[str, Progress]:
    """Train a model in `out`, resuming if it was begun there, and export it there too."""
    available = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if device and device.partition(":")[0] not in available:
        raise InvalidRequest(f"PyTorch has no device {device} here, only {', '.join(available)}")
    loop.keep_freed_memory()
    torch.manual_seed(seed)
    started = job(model, chosen, FaceDataset(faces), torch.device(device or available[-1]), models)
    progress = loop.train(started, out, minutes, seed)
    export.export(started, progress, out)
    return progress


def _module(model: str) -> ModuleType:
    return importlib.import_module(f"refresher_trainer.jobs.{model}")
