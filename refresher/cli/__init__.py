"""The `refresher` command. Each subcommand parses its arguments and makes one library call.

Nothing heavy is imported until a command runs, which keeps `--help` instant.
"""

import io
import os
import sys
from importlib.metadata import entry_points
from typing import Any

import click

from refresher.cli import aging, learning, maintenance, people, recognition, sync, system
from refresher.cli.common import shared_options, start_logging
from refresher.errors import InvalidRequest, is_expected


class _Refresher(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InvalidRequest as error:
            raise click.UsageError(str(error)) from None
        except ImportError as error:
            advice = "; install libgl1 and libglib2.0-0" if "libGL" in str(error) else ""
            raise click.ClickException(f"{error}{advice}") from None
        except click.ClickException, click.exceptions.Exit, BrokenPipeError:
            raise
        except Exception as error:
            if is_expected(error):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=_Refresher, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="refresher")
@shared_options(hidden=False)
def cli() -> None:
    """Keep an access-control face database recognising people as they age.

    \b
    refresher enroll roster.csv
    refresher run --years 10
    refresher identify door.jpg

    The options below may also follow the command's name.
    """
    start_logging("text")


for module in (people, aging, recognition, learning, sync, maintenance, system):
    for command in module.COMMANDS:
        cli.add_command(command)
for entry in entry_points(group="refresher.commands"):
    cli.add_command(entry.load(), entry.name)


def main() -> None:
    os.umask(0o077)
    if isinstance(sys.stdout, io.TextIOWrapper):  # An id must print even in an ASCII locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="refresher")
