"""The command that lists a verdict's cases, and shows their text."""

import shutil
import sys
from typing import Any

import click

from onrecord.cli.common import emit, json_option, open_client
from onrecord.cli.reports import verdict_option
from onrecord.render.terminal import plain


def _arms(values: tuple[str, ...]) -> tuple[str | None, dict[str, list[str]]]:
    """The challenger that is named alone, and the files that are given for each arm."""
    chosen = {value for value in values if "=" not in value}
    files: dict[str, list[str]] = {}
    for key, _, path in (value.partition("=") for value in values if "=" in value):
        files.setdefault(key, []).append(path)
    if len(chosen) > 1:
        raise click.BadParameter("one challenger is shown at a time", param_hint="--arm")
    return next(iter(chosen), None), files


@click.command()
@click.argument("experiment")
@click.argument("results", metavar="[FILES]...", nargs=-1)
@verdict_option
@click.option("--segment", help="Only this segment.")
@click.option("--transition", nargs=2, metavar="FROM TO", help="Only cases that moved so, such as: pass fail.")
@click.option("--guardrail", help="Only cases that count against this guardrail, with the values of its metric.")
@click.option("--case", metavar="ID", help="Only this case, with every metric of the rule and its text in full.")
@click.option("--arm", multiple=True, metavar="ARM[=PATH]", help="Which challenger to show, or a further arm's file.")
@click.option("--show", multiple=True, metavar="COLUMNS", help="Text to show for both arms, such as: prompt,output.")
@click.option("--baseline", multiple=True, metavar="PATH", help="The baseline's original file. Repeat for each run.")
@click.option("--challenger", multiple=True, metavar="PATH", help="The challenger's original file, likewise.")
@click.option("--side", multiple=True, metavar="PATH", help="The side table that was sent with them.")
@click.option("--offset", type=click.IntRange(0, 2**53), default=0, help="How many to skip.")
@click.option("--limit", type=click.IntRange(1, 2**53), default=50, show_default=True, help="How many to show.")
@click.option("--csv", "as_csv", is_flag=True, help="Print all that match, as CSV that is safe in a spreadsheet.")
@json_option
def cases(
    experiment: str, arm: tuple[str, ...], offset: int, limit: int, as_csv: bool, as_json: bool, **options: Any
) -> None:
    """List a verdict's cases, with each arm's value and text.

    --show reads the columns that the plan keeps, or else the original files, which must be unchanged.
    """
    from onrecord.render.screens.cases import cases_screen
    from onrecord.render.spreadsheet import csv_chunks

    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    chosen, files = _arms(arm)
    if chosen is None and len(others := files.keys() - {"baseline"}) == 1 and not options["challenger"]:
        [chosen] = others
    options = {name: value for name, value in options.items() if value != ()}
    options |= {"arm": chosen, "arms": files, "show": ",".join(options.get("show", ()))}
    page = open_client().cases(experiment, offset=0 if as_csv else offset, limit=None if as_csv else limit, **options)
    if as_csv:
        sys.stdout.buffer.writelines(csv_chunks(page))
        for note in page.notes:
            click.echo(plain(note), err=True)
        return
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    emit(page, as_json, lambda: cases_screen(page, offset, width, in_full=options["case"] is not None))
