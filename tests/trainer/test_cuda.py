"""Training on an NVIDIA GPU."""

import json

import pytest
from helpers import ON_GPU, invoke

from refresher_trainer.cli import MODELS

pytestmark = [pytest.mark.shared, ON_GPU]


@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_there_by_default_and_exports(prepared, heads, tmp_path, model):
    faces = heads if model in ("masks", "lines") else prepared
    steps = ["--set", "steps=3", *(["--set", "translator_steps=3"] * (model == "edge"))]
    assert invoke("train", model, faces, "--out", "out", *steps).exit_code == 0
    card = json.loads((tmp_path / "out/card.json").read_text())
    assert card["training"]["device"] == "cuda" and list((tmp_path / "out").glob("sheet-*.jpg"))


@pytest.mark.parametrize("model", MODELS)
def test_a_first_step_has_the_losses_that_it_has_on_a_cpu(start, torch, model):
    from refresher_trainer import loop

    def losses(device):
        job, found = start(model, device=device, batch=4), {}
        job.descend = lambda *arguments, **options: None
        for stage in job.stages():
            torch.manual_seed(0)
            found |= stage.step(*next(loop.batches(job, stage)))
        return {name: loss.item() for name, loss in found.items()}

    assert losses("cuda") == pytest.approx(losses("cpu"), rel=0.01, abs=0.001)


@pytest.mark.parametrize("size", [5, 16, 24, 64])
def test_resizing_gives_what_it_gives_on_a_cpu(torch, size):
    from refresher_trainer.resizing import enlarged, resized

    x = torch.rand(2, 3, 16, 16)
    assert torch.allclose(resized(x.cuda(), size).cpu(), resized(x, size), atol=1e-5)
    assert torch.allclose(enlarged(x.cuda(), size).cpu(), enlarged(x, size), atol=1e-5)
