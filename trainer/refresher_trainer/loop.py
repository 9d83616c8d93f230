"""The one training loop: stages with a step or time budget, sample sheets, and a loss log."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from refresher.batch_processing import in_threads
from refresher.errors import RefresherError
from refresher_trainer.checkpoints import Checkpoints, Progress
from refresher_trainer.training_task import Job, Stage


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Compute in bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    # Cached casts would hide the updates that a network gets within one step.
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)


def keep_freed_memory() -> None:
    """Stop glibc handing large tensors back to the kernel, to fault them in again each step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def make_cuda_repeatable() -> None:
    """Choose kernels that give the same sums every time. PyTorch warns of any that has none."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def train(job: Job, out: Path, minutes: float | None = None, seed: int = 0) -> dict[str, Progress]:
    """Train until each stage's steps or `minutes` are spent, counting earlier runs in `out`.

    Stages share the minutes in proportion to their steps.
    """
    checkpoints, stages = Checkpoints(job, out, seed), job.stages()
    seconds_a_step = 60 * (minutes or np.inf) / sum(stage.steps for stage in stages)
    for stage in stages:
        _train_stage(job, stage, checkpoints, seconds_a_step * stage.steps, seed)
    return checkpoints.progress


def _train_stage(
    job: Job, stage: Stage, checkpoints: Checkpoints, seconds: float, seed: int
) -> None:
    progress, recipe = checkpoints.progress.setdefault(stage.name, Progress()), job.recipe

    def done() -> float:
        if progress.stopped_early:
            return 1
        return min(1, max(progress.steps / stage.steps, progress.seconds / seconds))

    bar_format = "{l_bar}{bar}| {elapsed}{postfix}"
    with (
        tqdm(desc=stage.name, total=100, disable=None, bar_format=bar_format) as bar,
        closing(batches(job, stage, seed, progress.steps)) as feed,  # type: ignore[type-var]
    ):
        while done() < 1:
            started = time.monotonic()
            left = min(1, (1 - done()) / max(1 - recipe.decay_from, 1e-9)) if stage.decays else 1
            for name, optimiser in job.optimisers.items():
                rate = recipe.learning_rate * left * job.slowed.get(name, 1)
                optimiser.param_groups[0]["lr"] = rate
            # Seeding each step by its number makes a resumed run equal to an unbroken one.
            torch.manual_seed(seed * 10**9 + progress.steps)
            with mixed_precision(job.device):
                found = stage.step(*next(feed))
            # Read together, they make the one wait for a GPU in each step.
            values = torch.stack([loss.detach().float() for loss in found.values()]).tolist()
            losses = {name: round(value, 4) for name, value in zip(found, values, strict=True)}
            if not np.isfinite(values).all():
                raise RefresherError(f"training diverged at step {progress.steps}: {losses}")
            progress.steps += 1
            progress.seconds += time.monotonic() - started
            progress.stopped_early = sum(values) < stage.stop_below
            bar.set_postfix(losses, refresh=False)
            bar.update(100 * done() - bar.n)
            checkpoints.record(stage.name, losses, last=done() == 1)


def batches(job: Job, stage: Stage, seed: int = 0, first: int = 0) -> Iterator[list[Tensor]]:
    """What each step is fed, made ahead of time on other threads."""

    def make(step: int) -> list[Tensor]:
        random = np.random.default_rng([seed, step])
        batch = stage.feed(random, job.recipe.batch) if stage.feed else []
        return [each.pin_memory() for each in batch] if job.device.type == "cuda" else batch

    for _, batch in in_threads(make, ((step, step) for step in range(first, stage.steps))):
        yield [each.to(job.device, non_blocking=True) for each in batch]
