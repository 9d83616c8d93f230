from dataclasses import replace

import pytest
from helpers import LANDMARKS, SHARED, report, shared_rows
from PIL import Image
from servers import needs

from refresher import model_loader
from refresher.settings import Settings


@pytest.fixture(autouse=True)
def torch():
    needs("torch")
    from refresher_trainer import loop

    loop.keep_freed_memory()  # As `refresher train` does.
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    out = tmp_path_factory.mktemp("prepared")
    rows = [
        f"{SHARED}/faces/fairface/{r['photo']},{r['age']},{r['gender']},{r['race']}"
        for r in shared_rows("faces/fairface/val.csv")
    ]
    (out / "faces.csv").write_text(
        "\n".join(["photo,age,gender,race", *rows[:160], "absent.jpg,30", "x.jpg,old"])
    )
    result = report(
        "train", "prepare", out / "faces.csv", "--out", out, "--landmarks", LANDMARKS, status=3
    )
    assert result["faces"] == 160 and len(result["rejected"]) == 2
    return out


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    """Portraits with masks, whose 68 landmarks come from the shipped model."""
    out, folder = tmp_path_factory.mktemp("heads"), SHARED / "faces/portraits"
    traits = {
        4: "covered",
        17: "beard | Spectacles",
        825: "deep_lines",
        924: "deep_lines",
        9: "hat",
    }
    listed = shared_rows("faces/portraits/portraits.csv")
    rows = [
        f"{folder / listed[n]['photo']},{listed[n]['age']},{folder / listed[n]['mask']},{traits.get(n, '')}"
        for n in [*range(20), 825, 924]
    ]
    rows += [f"{folder}/photos/0030.jpg,50,,", f"{folder}/photos/0031.jpg,50,narrow.png,"]
    Image.new("RGB", (40, 200)).save(out / "narrow.png")
    (out / "heads.csv").write_text("\n".join(["photo,age,mask,traits", *rows]))
    options = ("--out", out, "--framing", "head", "--size", 256)
    result = report("train", "prepare", out / "heads.csv", *options, status=3)
    causes = ('"hat" is not a trait', "mask cell is empty", "not the shape of its photo")
    assert result["faces"] == 21
    assert all(cause in line for cause, line in zip(causes, result["rejected"], strict=True))
    return out


@pytest.fixture(scope="session")
def paper_set(tmp_path_factory):
    """Faces labelled by decade, prepared as the manual says for the `paper` presets."""
    out = tmp_path_factory.mktemp("paper")
    by_decade = {row["age"]: row for row in shared_rows("faces/fairface/val.csv")}
    rows = [f"{SHARED}/faces/fairface/{row['photo']},{age}" for age, row in by_decade.items()]
    (out / "faces.csv").write_text("\n".join(["photo,age", *rows]))
    report("train", "prepare", out / "faces.csv", "--out", out, "--size", 256, "--framing", "wide")
    return out


@pytest.fixture
def start(request, torch):
    from refresher_trainer import presets
    from refresher_trainer.dataset import FaceDataset

    def job(model, preset="small", device="cpu", **changes):
        name = "heads" if model in ("masks", "lines") else "prepared"
        faces = FaceDataset(request.getfixturevalue("paper_set" if "paper" in preset else name))
        torch.manual_seed(0)
        recipe = replace(presets.recipe(model, preset), **changes)
        return presets.job(
            model, recipe, faces, torch.device(device), model_loader.load(Settings.load())
        )

    return job


@pytest.fixture
def random_vgg(torch, monkeypatch):
    """VGG-19 with random weights: the real ones are a 550 MB download."""
    from refresher_trainer import pretrained

    widths, vgg = [3, 64, 64, 128, 128, *[256] * 4, *[512] * 5], {}
    for number, *ends in zip(pretrained.Vgg.CONVOLUTIONS, widths, widths[1:], strict=False):
        layer = torch.nn.Conv2d(*ends, 3)
        vgg |= {f"features.{number}.{name}": value for name, value in layer.state_dict().items()}
    monkeypatch.setattr(pretrained, "_weights", lambda repository: vgg)
