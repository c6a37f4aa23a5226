"""The demo."""

from pathlib import Path

import click

from onrecord.cli.common import emit, json_option
from onrecord.render.terminal import terminal


@click.command()
@click.option(
    "--keep", type=Path, metavar="FOLDER", help="Leave the plan, results, ledger and exports in this new folder."
)
@json_option
def demo(keep: Path | None, as_json: bool) -> None:
    """Watch a synthetic experiment be rejected, and a forged verdict be caught."""
    from tempfile import TemporaryDirectory

    from onrecord.cli.demo_story import play
    from onrecord.render.screens.audits import audit_screen
    from onrecord.render.screens.plans import plan_screen
    from onrecord.render.screens.verdicts import verdict_screen

    if keep:
        keep.mkdir(parents=True)
    with TemporaryDirectory(prefix="onrecord-demo-") as scratch:
        story = play(keep or Path(scratch))
    steps = {
        "1. Fix the rule first: onrecord preregister plan.toml": plan_screen(story.plan),
        "2. Submit 16 synthetic cases: onrecord run ranker-weights results.csv": verdict_screen(
            story.plan.plan, story.verdict
        ),
        "3. Hand it to an auditor: onrecord export export; onrecord verify export": audit_screen(story.audit),
        "4. Edit a copy to say CONFIRMED: onrecord verify forged": audit_screen(story.audit_of_forgery),
    }
    emit(
        story, as_json, "\n\n".join(f"{title}\n{'=' * len(title)}\n{terminal(shown)}" for title, shown in steps.items())
    )
