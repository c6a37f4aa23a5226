"""The registers: offline against online, the intervention ladder, predictions and negative results."""

from typing import Any

import click

from onrecord.cli.common import emit, json_option, open_client, paging_options, recorded, tell_of_more


@click.command()
@click.argument("offline")
@click.argument("online")
@click.option("--change", required=True, help="The change that both experiments test.")
@json_option
def link(offline: str, online: str, change: str, as_json: bool) -> None:
    """Link an offline and an online experiment on one change.

    The online result then decides the average outcome, and an offline zero-tolerance breach blocks both gates.
    """
    recorded(open_client().link(offline, online, change), as_json)


@click.command()
@click.argument("offline")
@click.argument("online")
@click.option("--cause", required=True, help="Why they disagree.")
@click.option("--action", "actions", multiple=True, required=True, help="What is done about it. Repeatable.")
@click.option("--reweighted-gap", type=float, help="By default, the offline verdict's `reweight` reading.")
@json_option
def explain(offline: str, online: str, as_json: bool, **options: Any) -> None:
    """Record why two linked experiments disagree."""
    recorded(open_client().explain(offline, online, **options), as_json)


@click.command()
@json_option
def links(as_json: bool) -> None:
    """List linked experiments, and their disagreements."""
    from onrecord.render.screens.registers import links_screen

    linked = open_client().links()
    emit(linked, as_json, lambda: links_screen(linked))


@click.command()
@click.argument("gap")
@click.argument("rung", type=click.IntRange(0, 9))
@click.argument("finding", type=click.Choice(["entry", "exit", "inapplicable"]))
@click.option("--evidence", required=True, help="What shows it.")
@click.option("--cite", "cites", multiple=True, metavar="EXPERIMENT", help="Cite this one's verdict. Repeatable.")
@click.option("--data", default="", help="To enter rung 7: what shows that the training data holds the skill.")
@click.option("--economics", default="", help="To enter rung 7: why the training pays for itself.")
@json_option
def rung(as_json: bool, **options: Any) -> None:
    """Log a finding on a gap's intervention ladder.

    The rungs: 0 instrument, 1 runtime, 2 retrieval and context, 3 tool contracts, 4 specification,
    5 generation budget, 6 routing, 7 fine-tuning, 8 another model, 9 architecture.
    """
    recorded(open_client().rung(**options), as_json)


@click.command()
@click.argument("gap", required=False)
@json_option
def ladder(gap: str | None, as_json: bool) -> None:
    """Show the findings on each gap's ladder, and which rung is next."""
    from onrecord.render.screens.registers import ladder_screen

    rungs = open_client().ladder(gap)
    emit(rungs, as_json, lambda: ladder_screen(rungs))


@click.command()
@paging_options
@json_option
def predictions(as_json: bool, **options: Any) -> None:
    """Score each prediction that was made before its results."""
    from onrecord.render.screens.registers import predictions_screen

    page = open_client().predictions_page(**options)
    emit(page.items, as_json, lambda: predictions_screen(page.items))
    tell_of_more(page.before)


@click.command()
@click.option("--system", default="", help="Text in either arm's name or identity.")
@click.option("--segment", default="", help="Text in the name of a harmed segment.")
@paging_options
@json_option
def negatives(as_json: bool, **options: Any) -> None:
    """Search the results that did not confirm, or that harmed a segment."""
    from onrecord.render.screens.registers import negatives_screen

    page = open_client().negatives_page(**options)
    emit(page.items, as_json, lambda: negatives_screen(page.items))
    tell_of_more(page.before)
