"""Commands that match photos, and report on the doors."""

from collections.abc import Callable
from typing import Any

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show
from refresher.reports import DoorReport, Identification, LearnReport, MatchTrend, Verification


def at_a_door[Command: Callable[..., Any]](function: Command) -> Command:
    for option in (
        click.option("--door", metavar="NAME", help="Record the attempts as this door's."),
        click.option("--box", metavar="X,Y,W,H", help="Where the face is, in pixels."),
        click.option("--group", metavar="G", help="Match only this group's members."),
        click.option("--burst", is_flag=True, help="The photos are frames of one approach."),
    ):
        function = option(function)
    return function


def _show(found: Identification | Verification, as_json: bool, verdict: str | None) -> None:
    hint = f"  hint: {found.hint}" if found.hint else ""
    show(found, as_json, f"{found.photo}  {verdict or f'{found.reason}: {found.detail}'}{hint}")


@command()
@click.argument("photos", nargs=-1, required=True)
@click.option("--top", default=5, show_default=True, help="How many candidates to list.")
@at_a_door
def identify(photos: tuple[str, ...], top: int, burst: bool, as_json: bool, **at: Any) -> None:
    """Say who each photo shows, if anyone.

    \b
    refresher identify door.jpg
    refresher identify --burst --group lab 1.jpg 2.jpg 3.jpg
    """
    opened, unmatched = gallery(), False
    for found in (
        [opened.identify_burst(photos, top, **at)]
        if burst
        else opened.identify_many(photos, top, **at)
    ):
        nearest = ", ".join(f"{each.person_id} {each.score:.3f}" for each in found.candidates)
        name = found.person_id or found.reason or "unknown"
        verdict = f"{name}  threshold {found.threshold:.3f}  {nearest}"
        _show(found, as_json, verdict if found.candidates or not found.reason else None)
        unmatched |= not found.match
    common.finish(unmatched)


@command()
@click.argument("person_id", metavar="ID")
@click.argument("photos", nargs=-1, required=True)
@click.option(
    "--confirmed-by",
    type=click.Choice(["badge", "pin", "operator"]),
    help="Offer each match for learning, and hold each near miss for review.",
)
@at_a_door
def verify(
    person_id: str,
    photos: tuple[str, ...],
    confirmed_by: str | None,
    burst: bool,
    as_json: bool,
    **at: Any,
) -> None:
    """Say whether each photo shows this person.

    \b
    refresher verify 007 door.jpg
    """
    opened, unmatched = gallery(), False
    for found in (
        [opened.verify_burst(person_id, photos, **at)]
        if burst
        else opened.verify_many(person_id, photos, **at)
    ):
        verdict = None
        if found.score is not None:
            verdict = f"{'match' if found.match else 'no match'}  {found.score:.3f}"
            verdict += f"  threshold {found.threshold:.3f}"
        _show(found, as_json, verdict)
        unmatched |= not found.match
        if confirmed_by:
            report = opened.learn_from(found, photos if burst else [found.photo], confirmed_by)
            if line := _describe_learning(report):
                click.echo(line, err=True)
    common.finish(unmatched)


@command()
@click.option("--person", metavar="ID", help="Only this person's attempts.")
@click.option("--since", metavar="TIME", help="A date, a time, or such as 7d. [default: all]")
@click.option("--limit", default=1000, show_default=True, help="The longest that a list may be.")
def doors(person: str | None, since: str | None, limit: int, as_json: bool) -> None:
    """Say who is being locked out, where and why.

    \b
    refresher doors --since 7d
    """
    report = gallery().doors(person, since, limit)
    attempts = [
        f"  {each.at.astimezone():%Y-%m-%d %H:%M:%S}  {each.door}  {each.outcome}"
        + (f"  {each.score:.3f} of {each.threshold:.3f}  {each.kind or ''}" if each.score else "")
        for each in report.attempts
    ]
    show(report, as_json, *_report_lines(report), *_section("Attempts", attempts * bool(person)))


def _describe_learning(report: LearnReport) -> str | None:
    if report.learned:
        return "Learned, as a provisional template." if report.provisional else "Learned."
    if report.held:
        return f"Held for review: {report.held[0].reason}."
    if report.rejected:
        return f"Not learned: {report.rejected[0].reason}."
    return "Not learned: seen before." if report.repeated else None


def _report_lines(report: DoorReport) -> list[str]:
    def named(each: Any) -> str:
        return f"  {each.person_id}" + (f" ({each.name})" if each.name else "")

    def sliding(each: MatchTrend) -> str:
        return f"{named(each)}  {each.margin:.2f} above it, and usually {each.usual_margin:.2f}"

    since = f"{report.since.astimezone():%Y-%m-%d %H:%M}"
    if not report.total:
        return [f"No attempts are recorded since {since}. Doors' tokens and --door record them."]
    failing = [
        f"{named(each)}  missed {each.misses} of the last {each.attempts}"
        for each in report.failing
    ]
    badges = [f"{named(each)}  {each.attempts} attempts" for each in report.other_faces]
    by_door = [
        f"  {each.door}  {each.misses} of {each.attempts} missed "
        f"({each.misses / each.attempts:.1%})  "
        + ", ".join(f"{count} {cause}" for cause, count in each.causes.items())
        for each in report.doors
    ]
    return [
        f"Since {since}: {report.total} attempts, {report.misses} missed.",
        f"Let in only by a learned photo: {report.only_learned}; "
        f"by an aged one: {report.only_aged}.",
        *_section("Keep failing", failing, report.failing_total),
        *_section(
            "Sliding towards the threshold",
            list(map(sliding, report.sliding)),
            report.sliding_total,
        ),
        *_section("Badges tried by other faces", badges),
        *_section("Doors, worst first", by_door),
    ]


def _section(title: str, lines: list[str], total: int = 0) -> list[str]:
    options = f"--json --limit {total}" if total > len(lines) else "--json"
    return [f"{title}:", *common.first_few(lines, total, options)] if lines else []


COMMANDS = [identify, verify, doors]
