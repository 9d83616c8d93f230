"""Budgets, resuming, and the settings of a run."""

import pytest
from helpers import ON_GPU, invoke

from refresher_trainer.cli import MODELS

pytestmark = pytest.mark.shared
WARPING = ("residual", "lines")  # CUDA sums the gradient of a warp in no fixed order.


@pytest.mark.parametrize(
    ("model", "device"),
    [(model, "cpu") for model in MODELS]
    + [pytest.param(model, "cuda", marks=ON_GPU) for model in MODELS if model not in WARPING],
)
def test_a_resumed_run_equals_an_unbroken_one(start, torch, tmp_path, model, device):
    from refresher_trainer import checkpoints, loop

    def train(steps, folder):
        options = {"batch": 2, "decay_from": 1.0, "steps": steps}
        options |= {"pool": 2, "size": 64} if model in ("bitrack", "edge") else {}
        options |= {"translator_steps": steps} if model == "edge" else {}
        loop.train(job := start(model, device=device, **options), tmp_path / folder)
        return job.state_dict(), sorted(
            (tmp_path / folder / checkpoints.LOSS_LOG).read_text().splitlines()
        )

    train(2, "broken")
    (resumed, its_log), (unbroken, log) = train(4, "broken"), train(4, "unbroken")
    assert its_log == log and all(
        torch.equal(value, resumed[name]) for name, value in unbroken.items()
    )


def test_another_run_is_not_resumed_and_leaves_the_folder_as_it_was(prepared, paper_set, tmp_path):
    def train(*changes, model="landmarks", faces=prepared):
        return invoke("train", model, faces, "--out", "out", "--set", "steps=1", *changes)

    assert train().exit_code == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    for cause, result in {
        "batch": train("--set", "batch=3"),
        "seed": train("--seed", 1),
        "model": train(model="age"),
        "faces": train(faces=paper_set),
    }.items():
        assert result.exit_code == 1 and f"holds a run with {cause} =" in result.stderr
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(
    "change",
    [
        "steps=0", "batch=-1", "batch=true", 'batch="8"', "batch=1.5", "learning_rate=nan",
        "learning_rate=inf", "betas=[0.5]", "betas=[0.5, 1]", "size=100", 'framing="odd"',
        "light=1", "aged_share=2", "groups=3", "groups=[[20]]", "colour=1", "steps=2026-01-01",
        "cycle_weight=inf", "cycle_weight=-1",
    ],
)  # fmt: skip
def test_a_bad_setting_is_refused_by_name(tmp_path, change):
    result = invoke("train", "bitrack", "absent", "--out", "out", "--set", change)
    assert result.exit_code == 2 and f"--set {change.partition('=')[0]}:" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_low_loss_ends_the_translators_training_alone_and_for_good(start, tmp_path):
    from refresher_trainer import loop

    for _ in range(2):
        job = start("edge", steps=2, translator_steps=5, stop_below=100, size=64)
        progress = loop.train(job, tmp_path)
        assert {name: each.steps for name, each in progress.items()} == {
            "renderer": 2,
            "translator": 1,
        }


def test_a_large_checkpoint_is_written_less_often():
    from refresher_trainer.checkpoints import interval

    assert (interval(10**7), interval(25 * 10**8)) == (120, 1800)
