"""`refresher train`. PyTorch is imported only when one of these commands runs."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from refresher.aging.methods import DEFAULT_METHOD, METHODS
from refresher.cli import common
from refresher.cli.common import command, show

if TYPE_CHECKING:
    from refresher.model_loader import Models

MODELS = {
    **{name: row.summary for name, row in METHODS.items()},
    "lines": "the lines that age draws on skin",
    "masks": "the network that finds skin, hair, beard and spectacles",
    "contours": "the network that finds 68 landmarks",
    "age": "the age estimator",
    "landmarks": "the landmark refiner",
    "quality": "the inspector, which tells whether a face can be recognised",
}


def _models(*, needs_torch: bool = True) -> Models:
    if needs_torch and not (find_spec("torch") and find_spec("onnxscript")):
        raise click.ClickException("training needs PyTorch; install refresher's [train] extra")
    from refresher import model_loader

    return model_loader.load(common.settings())


@command()
@click.argument("source", type=common.PATH)
@click.option("--out", type=common.PATH, required=True, help="Folder for the training set.")
@click.option("--size", type=click.Choice([64, 128, 192, 256, 512]), default=192, show_default=True)
@click.option(
    "--framing",
    type=click.Choice(["tight", "face", "wide", "head"]),
    default="face",
    show_default=True,
)
@click.option("--credit", default="not stated", help="Who made the data, for the model card.")
def prepare(source: Path, out: Path, size: int, framing: str, credit: str, as_json: bool) -> None:
    """Align age-labelled faces into a training set.

    SOURCE is a CSV file with photo and age columns (and optionally gender and race), a folder of
    folders named by age, or a folder of photos named AGE_anything.jpg. An age is 34, 30-39 or 70+.

    \b
    refresher train prepare faces.csv --out faces
    """
    from refresher.vision.alignment import CropGeometry
    from refresher_trainer import prepare as preparation

    frame = CropGeometry(size, *preparation.FRAMINGS[framing])
    kept, problems = preparation.prepare(source, out, frame, credit, _models(needs_torch=False))
    lines = common.first_few([f"  {problem}" for problem in problems])
    show(
        {"faces": kept, "rejected": problems},
        as_json,
        f"Prepared {kept} faces; left out {len(problems)}.",
        *lines,
    )
    common.finish(problems)


def _training_command(model: str, summary: str) -> click.Command:
    @command(model, reports=False)
    @click.argument("faces", type=common.PATH)
    @click.option(
        "--out", type=common.PATH, required=True, help="Folder for checkpoints and the model."
    )
    @click.option("--preset", default="small", show_default=True)
    @click.option(
        "--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change the preset."
    )
    @click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Time budget, in all.")
    @click.option("--device", help="cpu or cuda. [default: cuda if there is one]")
    @click.option("--seed", type=click.IntRange(0, 10**9), default=0, show_default=True)
    def run(
        faces: Path, out: Path, preset: str, changes: tuple[str, ...], minutes: float | None,
        device: str | None, seed: int,
    ) -> None:  # fmt: skip
        loaded = _models()
        from refresher_trainer import presets

        progress = presets.train(
            model, presets.recipe(model, preset, changes), faces, out, loaded, minutes, device, seed
        )
        for stage, each in progress.items():
            click.echo(f"{stage}: {each.steps} steps in {each.seconds:.0f} s.")
        click.echo(f"Exported {out}.")

    example = f"refresher train {model} faces --out {model}-model"
    run.help = f"Train {summary}.\n\nRun it again to resume.\n\n\b\n{example}"
    return run


@command()
@click.argument("held_out", type=common.PATH)
@click.option(
    "--reference", type=common.PATH, required=True, help="Other labelled faces, for NDB and KID."
)
@click.option(
    "--judges", type=common.PATH, required=True, help="An insightface pack with genderage.onnx."
)
@click.option("--method", "methods", multiple=True, default=[DEFAULT_METHOD], show_default=True)
@click.option("--from-ages", default="20-29", show_default=True)
@click.option("--to-ages", default="50-59", show_default=True)
@click.option("--out", type=common.PATH, required=True, help="Folder for scores and pictures.")
def score(
    held_out: Path, reference: Path, judges: Path, methods: tuple[str, ...], from_ages: str,
    to_ages: str, out: Path, as_json: bool,
) -> None:  # fmt: skip
    """Score aging methods on held-out faces, beside real and unedited ones.

    \b
    refresher train score val.csv --reference train.csv --judges packs/buffalo_l --out scores
    """
    loaded = _models()
    from refresher_trainer.scoring import report_formatting, run

    rows = run.score(loaded, held_out, reference, judges, methods, from_ages, to_ages, out)
    show({"scores": rows}, as_json, *report_formatting.table(rows))


train = click.Group(
    "train",
    [prepare, *(_training_command(model, summary) for model, summary in MODELS.items()), score],
    help="Prepare faces, train models on them, and score the results.",
)
