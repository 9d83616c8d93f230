"""Commands about this machine."""

from typing import TYPE_CHECKING

import click

from refresher.aging.methods import METHODS
from refresher.cli import common
from refresher.cli.common import command, gallery, show

if TYPE_CHECKING:
    from refresher.model_loader import Models


@command()
def doctor(as_json: bool) -> None:
    """Check what works on this machine.

    \b
    refresher doctor
    """
    from refresher.cli.doctor import FAILED, examine

    checks = examine(common.settings())
    healthy = all(check.result != FAILED for check in checks)
    show(
        {"ok": healthy, "checks": checks},
        as_json,
        *(f"{c.result:7} {c.name}: {c.detail}" for c in checks),
    )
    click.get_current_context().exit(0 if healthy else 1)


@command()
@click.option("--method", "methods", multiple=True, help="Methods to compile. [default: all]")
@click.option("--gpu", metavar="smNN", help="Build TensorRT plans for this architecture instead.")
def build(methods: tuple[str, ...], gpu: str | None, as_json: bool) -> None:
    """Compile the pack's models and the generators, and check each against its reference.

    With --gpu, this machine needs no GPU. The plans are checked when a site first loads them.

    \b
    refresher engines build
    refresher engines build --gpu sm89
    """
    loaded, wanted = gallery().models(), methods or tuple(METHODS)
    if gpu:
        _build_plans(loaded, wanted, gpu, as_json)
        return
    loaded.compile_all(wanted)
    compiler = loaded.compiler
    lines = [
        f"  {name}  {made['precision']}  cosine {made['cosine']:.5f}"
        for name, made in compiler.report.items()
    ]
    result = {"engine": compiler.name, "models": compiler.report}
    show(result, as_json, compiler.backend.fingerprint, *lines)


def _build_plans(loaded: Models, methods: tuple[str, ...], gpu: str, as_json: bool) -> None:
    builder, plans = loaded.build_plans(methods, gpu)
    files = {
        model: {kind: str(path) for kind, path in made.items()} for model, made in plans.items()
    }
    show(
        {"engine": "tensorrt", "builder": builder, "plans": files},
        as_json,
        builder,
        *(f"  {model}  {' '.join(made)}" for model, made in plans.items()),
        f"Copy {loaded.compiler.folder} into the site's cache.",
    )


engines = click.Group("engines", [build], help="Compile models for this machine.")

COMMANDS = [doctor, engines]
