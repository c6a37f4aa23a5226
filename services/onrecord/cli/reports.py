"""The decision memo, and the pages."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onrecord.cli.common import emit, json_option, open_client
from onrecord.render.terminal import plain

if TYPE_CHECKING:
    from onrecord.client.reports import Format

FORMATS: dict[str, "Format"] = {".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html"}

verdict_option = click.option(
    "--verdict",
    "seq",
    type=click.IntRange(1, 2**53),
    metavar="SEQ",
    help="The entry of a verdict or of its run; by default, the verdict that stands.",
)


def ci_options(command: Callable[..., None]) -> Callable[..., None]:
    """The files are opened first: a bad path then records nothing, and an earlier job's pass is not left behind."""
    junit = click.option("--junit", type=click.File("wb", lazy=False), metavar="PATH", help="Write JUnit XML.")
    summary = click.option(
        "--summary", type=click.File("ab", lazy=False), metavar="PATH", help="Append a Markdown job summary."
    )
    return junit(summary(command))


@click.command()
@click.argument("experiment")
@click.option("--output", "-o", type=Path, metavar="FILE", help="A .md or .html file; by default, Markdown is printed.")
@click.option("--blind", is_flag=True, help="Leave out the conclusion, for a reviewer to derive.")
@verdict_option
@click.option("--arm", help="Which challenger, where the plan has several; by default, the one that did best.")
@json_option
def report(experiment: str, output: Path | None, blind: bool, seq: int | None, arm: str | None, as_json: bool) -> None:
    """Write the decision memo."""
    format = FORMATS.get(output.suffix.lower()) if output else "markdown"
    if format is None:
        raise click.BadParameter("its name must end in .md or .html", param_hint="--output")
    memo = open_client().report(experiment, seq, arm=arm, format=format, blind=blind)
    if output is None:
        emit({"format": format, "memo": memo}, as_json, memo.rstrip())
        return
    output.write_text(memo, encoding="utf-8", newline="\n")
    emit({"format": format, "output": str(output)}, as_json, plain(f"Wrote {output}"))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True, help="On 127.0.0.1.")
@click.option("--read-only", is_flag=True, help="Write nothing to the ledger: no browser key, and no override.")
@json_option
def ui(port: int, read_only: bool, as_json: bool) -> None:
    """Open the pages for a ledger, on this machine only.

    Prints a link that works once. For an admin who is an owner, it lets the browser sign overrides in their name.
    """
    from onrecord.server.pages.launch import launch

    launch(open_client(), port, read_only, lambda link, advice: emit({"url": link}, as_json, advice))
