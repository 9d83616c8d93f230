"""Options and output that the commands share."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from refresher.parsing.ids import shown
from refresher.reports import Progress, Rejection, Thresholds, WriteBackReport, to_json

if TYPE_CHECKING:
    from refresher.public_api import Gallery
    from refresher.settings import Settings


PARTLY_REFUSED = 3
LINES_SHOWN = 20
PATH = click.Path(path_type=Path, readable=False)
SHARED = {
    "--home": "Folder for the gallery and refresher.toml.",
    "--db": "SQLAlchemy URL of the gallery's database.",
    "--pack": "Name or folder of the face models.",
    "--landmarks": "A 68-point landmark model, to label faces for training.",
    "--engine": "auto, tensorrt, openvino or onnxruntime.",
    "--cluster": "Address of a Dask scheduler.",
    "--identify-rate": "Share of strangers that identify may accept. [default: 0.001]",
    "--verify-rate": "Share of strangers that verify may accept. [default: 0.001]",
    "--identify-threshold": "A fixed score to use instead of --identify-rate.",
    "--verify-threshold": "A fixed score to use instead of --verify-rate.",
}


def setting[Command: Callable[..., Any]](
    *names: str, **attributes: Any
) -> Callable[[Command], Command]:
    """An option that overrides the setting of the same name."""

    def remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
        if value is not None:
            ctx.meta.setdefault("settings", {})[option.name] = value

    return click.option(*names, callback=remember, expose_value=False, **attributes)


def shared_options[Command: Callable[..., Any]](
    *, hidden: bool = True
) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for name, text in reversed(SHARED.items()):
            function = setting(name, help=text, hidden=hidden, metavar=name.split("-")[-1].upper())(
                function
            )
        return function

    return decorate


def command(
    name: str | None = None, *, reports: bool = True
) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        if reports:
            function = click.option("--json", "as_json", is_flag=True, help="Print JSON.")(function)
        return click.command(name)(shared_options()(function))

    return decorate


def date_order[Command: Callable[..., Any]](function: Command) -> Command:
    for order, example in (("month-first", "March"), ("day-first", "April")):
        text = f"Read 03/04/2016 as {example}."
        function = setting(f"--{order}", "date_order", flag_value=order, default=None, help=text)(
            function
        )
    return function


encoding = setting(
    "--encoding", metavar="NAME", help="Of a table that is not Unicode: cp1252, say."
)


def _overrides() -> dict[str, Any]:
    given = dict(click.get_current_context().meta.get("settings", {}))
    # A service account often has no home folder, and libpq and the hub client both look in it.
    home = given.get("home") or os.environ.get("REFRESHER_HOME")
    if home and not os.access(os.path.expanduser("~"), os.R_OK | os.X_OK):
        os.environ["HOME"] = os.path.abspath(home)
    return given


def settings() -> Settings:
    from refresher.settings import Settings

    return Settings.load(**_overrides())


def gallery() -> Gallery:
    from refresher.public_api import Gallery

    return click.get_current_context().with_resource(Gallery(**_overrides()))


@contextmanager
def progress_bar(unit: str) -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(unit=f" {unit}", disable=None, leave=False, delay=0.5) as bar:

        def update(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield update


def show(result: object, as_json: bool, *lines: str) -> None:
    """Print a result as JSON, or as these lines with any control characters made visible."""
    for line in [to_json(result)] if as_json else map(shown, filter(None, lines)):
        click.echo(line)


def first_few(lines: Sequence[str], total: int = 0, options: str = "--json") -> list[str]:
    """`total` is how many there are, if these are not all."""
    more = max(len(lines), total) - len(lines[:LINES_SHOWN])
    return [*lines[:LINES_SHOWN], f"  and {more} more; {options} lists them all" if more else ""]


def rejection_lines(rejections: Sequence[Rejection]) -> list[str]:
    return first_few(
        [f"  {r.person_id[:60]}  {r.photo}  {r.reason}: {r.detail}" for r in rejections]
    )


def threshold_lines(thresholds: Thresholds | None) -> list[str]:
    if not thresholds:
        return ["Thresholds: none. This gallery is small and its pack is unknown, so set them."]
    basis = {
        "gallery": "calibrated on this gallery",
        "built_in": "the pack's own",
        "explicit": "as set",
    }
    outgrown = (
        "This gallery has outgrown its pack: identify will miss many enrolled people. "
        "Use a stronger pack, or a badge with verify."
    )
    return [
        f"Thresholds: identify {thresholds.identify:.3f}, verify {thresholds.verify:.3f} "
        f"({basis[thresholds.basis]}).",
        outgrown if thresholds.outgrown else "",
    ]


def write_back_line(report: WriteBackReport | None) -> str:
    return f"Host vectors: {report.written} written, {report.removed} taken back." if report else ""


def finish(*refusals: object) -> None:
    """Exit with the status that says some input was refused, if any was."""
    if any(refusals):
        click.get_current_context().exit(PARTLY_REFUSED)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(style: str) -> None:
    """Log to standard error as `text`, `timed` text or `json`."""
    handler = logging.StreamHandler(sys.stderr)
    pattern = "%(asctime)s %(levelname)s %(message)s" if style == "timed" else "%(message)s"
    handler.setFormatter(_JsonLines() if style == "json" else logging.Formatter(pattern))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("refresher").setLevel(logging.INFO)
