"""Commands that follow the host's database, by hand or on a schedule."""

from datetime import UTC, datetime
from pathlib import Path

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show
from refresher.cli.people import enroll_lines, person_line
from refresher.reports import SyncPreview, SyncReport, held_removals_message

cron = common.setting("--cron", metavar="EXPR", help="Five fields. [default: 0 3 * * 0]")
timezone = common.setting(
    "--timezone", metavar="TZ", help="Such as Europe/London. [default: local]"
)


def sync_lines(report: SyncReport) -> list[str]:
    if report.held_removals:
        click.echo(f"WARNING: {held_removals_message(report.held_removals)}", err=True)
    return [
        *enroll_lines(report),
        f"People: {report.deactivated} deactivated, {report.reactivated} back, "
        f"{report.erased} erased.",
        f"{report.suppressed} erased by an operator are kept out." if report.suppressed else "",
        common.write_back_line(report.write_back),
    ]


def _survey_lines(found: SyncPreview) -> list[str]:
    vectors = found.host_vectors
    return [
        f"Dry run. The source has {found.people} active and {found.inactive} inactive people.",
        f"{found.sampled} sampled: {found.enrolled} usable photos, {len(found.rejected)} rejected.",
        *common.rejection_lines(found.rejected),
        "Dates: " + (", ".join(f"{count} {kind}" for kind, count in found.dates.items()) or "none"),
        *common.first_few(
            [f"  Same face: {a} and {b} ({score})" for a, b, score in found.duplicates]
        ),
        f"The host's vectors {'agree' if vectors['agree'] else 'do not agree'} with this pack "
        f"(median cosine {vectors['median_cosine']})."
        if vectors
        else "",
        f"A sync would deactivate {found.deactivated} and hold {found.held_removals} removals.",
        f"The first takes about {found.estimated_seconds} s and {found.estimated_megabytes} MB.",
    ]


@command()
@click.option("--dry-run", is_flag=True, help="Try a sample, and store nothing.")
@click.option("--sample", type=int, metavar="N", help="People to try in a dry run. [default: 200]")
@click.option("--accept", is_flag=True, help="Confirm the mass changes already reported.")
@click.option("--full", is_flag=True, help="Read every photo, even if updated_at has not changed.")
@common.date_order
def sync(dry_run: bool, sample: int | None, accept: bool, full: bool, as_json: bool) -> None:
    """Follow the host database, as [source] describes it.

    \b
    refresher sync --dry-run --sample 100
    refresher sync
    """
    if sample is not None and not dry_run:
        raise click.UsageError("--sample goes with --dry-run")
    if dry_run:
        with common.progress_bar("people") as progress:
            found = gallery().survey(200 if sample is None else sample, progress)
        show(found, as_json, *_survey_lines(found))
        common.finish(found.rejected)
        return
    with common.progress_bar("people") as progress:
        report = gallery().sync(accept=accept, full=full, progress=progress)
    show(report, as_json, *sync_lines(report))
    common.finish(
        report.needs_attention,
        report.held_removals,
        report.write_back and report.write_back.refused,
    )


@command()
def removals(as_json: bool) -> None:
    """List who would be deactivated by `sync --accept`.

    \b
    refresher removals
    """
    held = gallery().removals()
    lines = list(map(person_line, held)) or ["No removals are held."]
    show({"removals": held}, as_json, *common.first_few(lines))


@command()
@click.argument("person_id", metavar="[ID]", required=False)
def refusals(person_id: str | None, as_json: bool) -> None:
    """Say why rows of the source are refused.

    \b
    refresher refusals 007
    """
    found = gallery().refusals(person_id)
    show({"refusals": found}, as_json, *(common.rejection_lines(found) if found else ["None."]))


@command("write-back")
def write_back(as_json: bool) -> None:
    """Bring the host's vectors up to date now, as [write_back] describes.

    \b
    refresher write-back
    """
    report = gallery().write_back()
    show(report, as_json, common.write_back_line(report))
    click.get_current_context().exit(1 if report.refused else 0)


@command()
@cron
@timezone
@click.option("--after", metavar="TIME", help="An ISO 8601 time. [default: now]")
@click.option("--next", "count", type=click.IntRange(1, 10_000), default=5, show_default=True)
def schedule(after: str | None, count: int, as_json: bool) -> None:
    """Print the next run times.

    \b
    refresher schedule --cron "0 3 * * 0" --timezone Europe/London
    """
    from refresher.parsing.cron import Schedule

    try:
        moment = datetime.fromisoformat(after) if after else datetime.now(UTC)
    except ValueError:
        raise click.UsageError(
            f'--after "{after}" is not a time such as 2027-03-01T12:00'
        ) from None
    plan = Schedule.of(common.settings())
    times = [moment := plan.after(moment) for _ in range(count)]
    show({"times": times}, as_json, *(each.isoformat() for each in times))


@command(reports=False)
@cron
@timezone
@common.setting("--years", metavar="N", help="As for run.")
@common.setting("--method", help="As for run.")
@click.option("--listen", metavar="[HOST:]PORT", help="Serve the HTTP API and the review page.")
@click.option("--tls-cert", type=common.PATH, help="Certificate chain, as PEM.")
@click.option("--tls-key", type=common.PATH, help="Its private key, if in another file.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
def daemon(
    listen: str | None, tls_cert: Path | None, tls_key: Path | None, log_format: str
) -> None:
    """Refresh on a schedule, follow the host, learn captures, and serve HTTP.

    \b
    refresher daemon --cron "0 3 * * 0" --listen 8080
    """
    from refresher.service.daemon import serve
    from refresher.service.server import Listener

    common.start_logging("timed" if log_format == "text" else "json")
    serve(gallery(), Listener.parse(listen, tls_cert, tls_key) if listen else None)


COMMANDS = [sync, removals, refusals, write_back, schedule, daemon]
