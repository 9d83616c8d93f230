"""Commands that age photos and switch generations."""

from pathlib import Path

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show
from refresher.cli.sync import sync_lines

method = common.setting(
    "--method", help="An aging method (doctor lists them), or a trained model's folder."
)
years = common.setting("--years", metavar="N", help="1 to 60, or auto: the age of each photo.")


@command(reports=False)
@click.option("--out", type=common.PATH, default="refresher-demo", show_default=True)
def demo(out: Path) -> None:
    """Do the whole job on sample photos, in a folder of its own.

    \b
    refresher demo
    """
    from refresher.cli.demo import run_demo

    for line in run_demo(common.settings(), out):
        click.echo(line)


@command()
@years
@method
@click.option("--dry-run", is_flag=True, help="Say who is due, and change nothing.")
def run(dry_run: bool, as_json: bool) -> None:
    """Age whoever is due and publish a new generation.

    With a [source], it syncs first.

    \b
    refresher run --years 10
    """
    with common.progress_bar("people") as progress:
        report = gallery().run(dry_run=dry_run, progress=progress)
    show(
        report,
        as_json,
        *(sync_lines(report.sync) if report.sync else []),
        f"{'Would age' if dry_run else 'Aged'} {report.aged}; {report.unchanged} unchanged, "
        f"{report.retired} retired, {len(report.skipped)} skipped.",
        f"Serving generation: {report.generation or 'none'}.",
        *common.first_few([f"  {skip.person_id}  {skip.reason}" for skip in report.skipped]),
        *common.threshold_lines(report.thresholds),
        common.write_back_line(report.write_back),
    )
    common.finish(
        any(skip.reason != "no_consent" for skip in report.skipped),
        report.sync and (report.sync.needs_attention or report.sync.held_removals),
        report.write_back and report.write_back.refused,
    )


@command()
@click.argument("generation", type=click.IntRange(0), required=False)
def rollback(generation: int | None, as_json: bool) -> None:
    """Serve the previous generation, or the one given (0 for none).

    Scheduled runs are paused until `refresher resume`, or the next `refresher run`.

    \b
    refresher rollback
    """
    serving = gallery().rollback(generation)
    text = f"Serving generation: {serving or 'none'}. Scheduled runs wait for `refresher resume`."
    show({"generation": serving, "paused": True}, as_json, text)


@command()
def resume(as_json: bool) -> None:
    """Let scheduled runs go on after a rollback. Nothing is aged now.

    \b
    refresher resume
    """
    gallery().resume()
    show({"paused": False}, as_json, "Scheduled runs go on, from the next scheduled time.")


@command()
@click.argument("photos", nargs=-1, required=True, type=common.PATH)
@click.option("--years", type=int, required=True, help="Negative rejuvenates, if the method can.")
@click.option("--from-age", type=float, help="Age in the photos. Estimated if not given.")
@method
@click.option("--raw", is_flag=True, help="The method's own output on its crop, not blended in.")
@click.option("--out", type=common.PATH, required=True, help="Folder for the copies.")
def age(
    photos: tuple[Path, ...],
    years: int,
    from_age: float | None,
    raw: bool,
    out: Path,
    as_json: bool,
) -> None:
    """Write aged copies of photos. This needs no gallery.

    \b
    refresher age portrait.jpg --years 30 --out aged
    """
    results = gallery().age(photos, years, out, from_age=from_age, raw=raw)
    for each in results:
        show(each, as_json, f"{each.photo}  {each.output or f'{each.reason}: {each.detail}'}")
    common.finish(*(each.reason for each in results))


COMMANDS = [demo, run, rollback, resume, age]
