"""Commands that read result files and record nothing: check, manifest and init."""

import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from onrecord.cli.common import assignments, emit, json_option
from onrecord.cli.cures import cures, naming_options
from onrecord.render.progress_bar import progress_bar
from onrecord.render.terminal import plain
from onrecord_schemas.errors import Refused
from onrecord_schemas.words import several

if TYPE_CHECKING:
    from onrecord.ci.setup import Setup
    from onrecord.inputs import Gathered, Table
    from onrecord_schemas.plan import Plan

Command = TypeVar("Command", bound=Callable[..., Any])

WOULD_BE_INVALID = 12
SET_COUNT = "set evidence.count to the number of cases, or `run` will refuse such a file"


def _missing(context: click.Context, option: click.Parameter, value: str) -> str | float:
    try:
        return value if value in ("invalid", "drop") else float(value)
    except ValueError:
        raise click.BadParameter("give drop, or a number to stand in") from None


_HINTS = (
    click.option("--metric", metavar="EXPR", help="The column or expression to compare."),
    click.option("--proxy", metavar="EXPR", help="A judge's score on every case, where only some have --metric."),
    click.option("--lower-is-better", is_flag=True, help="For a cost, a latency or an error rate."),
    click.option("--higher-is-better", is_flag=True, help="For a metric whose name does not say so."),
    click.option(
        "--missing",
        metavar="drop|NUMBER",
        default="invalid",
        callback=_missing,
        help="Leave out errored and absent cases, or score them so. By default they make the run invalid.",
    ),
    click.option(
        "--design",
        type=click.Choice(["paired", "randomized", "preference"]),
        help="Say randomized if each unit was assigned to one arm at random, or preference if each row says "
        "which arm won. By default both arms have every case.",
    ),
    click.option("--count", type=click.IntRange(1), metavar="N", help="How many cases a whole run has."),
    click.option("--id", metavar="COLUMN", help="The column that names each case."),
    click.option("--arm-column", "arm", metavar="COLUMN", help="The column that tells the arms apart in one file."),
    click.option("--baseline-name", "baseline", metavar="NAME", help="The baseline in that column, or its own column."),
    click.option("--challenger-name", "challenger", metavar="NAME", help="Likewise for the challenger."),
    click.option("--segment", metavar="COLUMN", help='The column to break the result down by, or "id before last -".'),
    click.option(
        "--cluster", metavar="COLUMN", help="The column that groups related cases, or a part of the id likewise."
    ),
    click.option("--repeat", metavar="COLUMN", help="The column that tells apart several rows of one case."),
    click.option("--where", metavar="EXPR", help="Read only these rows, as in \"split == 'test'\"."),
)


def hint_options(command: Command) -> Command:
    """Adds an option for each field of `guessing.Hints`."""
    for option in reversed(_HINTS):
        command = option(command)
    return command


@click.command()
@click.argument("plan_path", metavar="PLAN")
@click.argument("files", nargs=-1)
@click.option("--baseline", metavar="PATH", help="The baseline's results.")
@click.option("--challenger", metavar="PATH", help="The challenger's results.")
@click.option("--arm", "arms", multiple=True, metavar="KEY=PATH", callback=assignments, help="A further arm's results.")
@click.option("--side", metavar="PATH", help="A table that adds segments, clusters or labels by case id.")
@json_option
def check(
    plan_path: str,
    files: tuple[str, ...],
    baseline: str | None,
    challenger: str | None,
    arms: dict[str, str],
    side: str | None,
    as_json: bool,
) -> None:
    """Show how results are read and whether they fit a plan.

    Give one file with every arm, or the baseline's and then the challenger's. No score is shown and nothing is
    recorded. Warns if an unchanged system would often fail the gate. Exits 12 if a run would be invalid.
    """
    from onrecord.cli.fit_screen import fit_screen
    from onrecord.inputs.fit import fit_of
    from onrecord.plans import load_plan

    results, given = _tables(files)
    named = {key: path for key, path in (("baseline", baseline), ("challenger", challenger)) if path}
    if len(given | named | arms) < len(given) + len(named) + len(arms):
        raise Refused("an arm's results are given twice")
    fit = fit_of(load_plan(plan_path), results, given | named | arms, side, progress_bar)
    emit(fit, as_json, lambda: fit_screen(fit))
    for cure in cures(fit.checks):
        click.echo(cure, err=as_json)
    sys.exit(0 if fit.fits else WOULD_BE_INVALID)


@click.command()
@click.argument("file")
@click.option("--id", "id_column", metavar="COLUMN", help="The column that names each case, if it is not plain.")
@click.option("--output", type=click.Path(path_type=Path), help="Write the list to this new file.")
@json_option
def manifest(file: str, id_column: str | None, output: Path | None, as_json: bool) -> None:
    """Freeze the list of cases in a result file, for a plan's evidence.manifest."""
    from onrecord.inputs import read_cases, write_manifest
    from onrecord_ledger.log.hashing import digest

    doubts: list[str] = []
    cases = read_cases(file, id_column, progress_bar, doubts)
    for doubt in dict.fromkeys(doubts):
        click.echo(plain(f"Warning: the run may not have finished ({doubt}); check the list."), err=True)
    summary = {"count": len(cases), "hash": digest(cases.data)}
    if output:
        _create({output: write_manifest(cases)})
        emit(summary | {"path": str(output)}, as_json, f"Wrote {len(cases):,} cases to {output}.")
    elif as_json:
        emit(summary | {"cases": cases.tolist()}, as_json, "")
    else:
        sys.stdout.buffer.write(write_manifest(cases))


@click.command()
@click.argument("files", nargs=-1)
@click.option("--output", default="plan.toml", show_default=True, type=click.Path(path_type=Path), help="A new file.")
@hint_options
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Write a standing plan, and a workflow for it.")
@click.option("--evaluate", metavar="COMMAND", help="With --ci, the command that writes the results.")
@click.option("--margin", type=float, help="With --ci, the largest loss that may pass: 5 points is 0.05.")
@click.option("--source", metavar="URL@COMMIT", help="With --ci, the git repository to install onrecord from.")
@click.option("--deploy", metavar="COMMAND", help="With --ci, the command that deploys the default branch.")
@json_option
def init(files: tuple[str, ...], output: Path, as_json: bool, **hints: Any) -> None:
    """Write a commented plan to start from.

    Given results (the baseline's, both arms' in one file, or a file for each), it fills in their columns and freezes
    their case list beside the plan. It never overwrites a file.
    """
    from onrecord.plans.guessing import Hints, infer_plan, render_plan
    from onrecord.plans.sample_size import may_hide_a_spike, with_enough_cases

    of_ci = ("ci", "evaluate", "margin", "source", "deploy")
    setup = _ci_setup(files, **{name: hints.pop(name) for name in of_ci})
    results, arms = _tables(files)
    doubts: list[str] = []
    remarks: list[str] = []
    with naming_options():
        plan = infer_plan(results, arms, Hints(**hints), progress_bar, doubts, remarks, may_assume=False)
        gathered = _gathered(plan, results, arms) if files and plan.is_paired else None
    if setup:
        plan = msgspec.structs.replace(setup.standing(plan, gathered.evidence if gathered else None), id="evals")
        remarks.append(f"A commit passes if {plan.hypothesis}")
    elif not hints["challenger"]:
        _require_known_challenger(plan)
    if may_hide_a_spike(plan, gathered.evidence if gathered else None):
        plan = with_enough_cases(plan, remarks)
    if output.stem != "plan" and (slug := re.sub(r"[^A-Za-z0-9._@]+", "-", output.stem).strip("._@-")):
        plan = msgspec.structs.replace(plan, id=slug[:128])
    written: dict[Path, bytes] = {}
    if gathered and gathered.unvouched:
        if not plan.evidence.count:
            doubts.append(
                f"it has no case list, since the run may not have finished ({gathered.unvouched}); {SET_COUNT}"
            )
    elif gathered:
        from onrecord.inputs import write_manifest

        listing = output.parent / f"{output.stem}.cases.txt"
        written[listing] = write_manifest(gathered.evidence.ids)
        plan = msgspec.structs.replace(plan, evidence=msgspec.structs.replace(plan.evidence, manifest=listing.name))
    written = {output: render_plan(plan).encode(errors="replace")} | written | (setup.files(plan.id) if setup else {})
    steps = setup.steps(plan.id, output, list(written)) if setup else [f"onrecord preregister {output}"]
    _create(written, make_folders=bool(setup))
    then = "".join(f"\n  {step}" for step in steps) if setup else f" {steps[0]}"
    text = f"Wrote {several(list(map(str, written)))}. Edit the plan, then:{then}"
    guesses = [plain(f"Check the plan's guess: {doubt}.") for doubt in dict.fromkeys(doubts)]
    answer = {"files": list(map(str, written)), "plan": plan, "doubts": doubts, "remarks": remarks, "steps": steps}
    emit(answer, as_json, "\n".join([*map(plain, remarks), *guesses, text]))


def _require_known_challenger(plan: "Plan") -> None:
    if (model := plan.arms["baseline"].identity.get("model")) and not plan.arms["challenger"].preexisting:
        raise Refused(
            f"the baseline is a log of {model!r}, and a log of any model would pass for the challenger; "
            "add --challenger-name with the model that you will run, or the name of the change if the model stays"
        )


def _ci_setup(files: tuple[str, ...], ci: str | None, deploy: str | None, **needed: Any) -> "Setup | None":
    if ci is None:
        if deploy or any(value is not None for value in needed.values()):
            raise click.UsageError("--evaluate, --margin, --source and --deploy go with --ci")
        return None
    if len(files) != 1 or any(value in (None, "") for value in needed.values()):
        raise click.UsageError("--ci needs the path of this commit's results, --evaluate, --margin and --source")
    from onrecord.ci.setup import Setup

    return Setup(ci, Path(files[0]), deploy=deploy, **needed)


def _tables(files: tuple[str, ...]) -> tuple["Table | None", dict[str, "Table"]]:
    from onrecord.inputs import rereadable

    if len(files) > 2:
        raise Refused("give one file with every arm, or two: the baseline's and the challenger's")
    tables = [rereadable(file) for file in files]
    return (tables[0], {}) if len(tables) == 1 else (None, dict(zip(("baseline", "challenger"), tables, strict=False)))


def _gathered(plan: "Plan", results: "Table | None", arms: Mapping[str, "Table"]) -> "Gathered":
    """What the plan reads from these tables, which also shows that it can read them."""
    from onrecord.inputs import gather

    if results is not None and not plan.arms["challenger"].preexisting:
        arms, results = {"baseline": results}, None
        plan = msgspec.structs.replace(plan, arms={"baseline": plan.arms["baseline"]})
    return gather(plan, results, arms, progress=progress_bar)


def _create(contents: Mapping[Path, bytes], make_folders: bool = False) -> None:
    """Writes all of the files or none."""
    created = []
    for path, content in contents.items():
        try:
            if make_folders:
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                created.append(path)
                file.write(content)
        except OSError as error:
            for partial in created:
                partial.unlink()
            raise Refused(f"{path}: {error.strerror}; choose another name with --output") from error
