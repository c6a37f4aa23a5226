"""The `onrecord` command. A command's module is imported only when it runs, to keep start-up short."""

import errno
import sys
from importlib import import_module

import click

from onrecord import __version__
from onrecord.cli.process import tuned_process
from onrecord_schemas.errors import OnrecordError, Refused, Unreachable

# Section, then module, then the commands that it defines.
COMMANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "Decide": {
        "inputs": ("init", "manifest", "check"),
        "decide": ("preregister", "amend", "run", "compare", "override", "cosign", "gate"),
        "promote": ("promote",),
        "batches": ("next",),
        "labels": ("draw",),
        "design": ("design",),
        "ci": ("ci",),
    },
    "Read": {"read": ("show", "list", "log"), "reports": ("report", "ui"), "cases": ("cases",)},
    "Supersede": {"supersede": ("expire", "affect", "reset-budget", "withdraw", "note", "erase")},
    "Registers": {"registers": ("link", "explain", "links", "rung", "ladder", "predictions", "negatives")},
    "Audit": {
        "audit": ("export", "verify", "checkpoint", "import", "rebuild", "forget"),
        "evidence": ("move-evidence",),
    },
    "Members": {"members": ("key", "members", "grant", "invite", "join", "token", "rotate", "revoke")},
    "Service": {"service": ("serve", "worker", "doctor"), "decide": ("retry",), "demo": ("demo",)},
}
_MODULES = {name: module for section in COMMANDS.values() for module, names in section.items() for name in names}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        defined = vars(import_module(f"onrecord.cli.{_MODULES[cmd_name]}")).values()
        return next(item for item in defined if isinstance(item, click.Command) and item.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, modules in COMMANDS.items():
            commands = (self.get_command(ctx, name) for names in modules.values() for name in names)
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<12}", c.get_short_help_str(90)) for c in commands if c])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="onrecord")
def onrecord() -> None:
    """Fix the rule before the results exist, compute the verdict, and let a stranger recompute it.

    \b
    Start with `onrecord demo`, then `init`, `preregister`, `run` and `gate`.
    ONRECORD_LEDGER is a folder (./.onrecord by default), or a git+https://, redis:// or https:// URL.
    Exit: 0 done, 2 refused, 3 not verified, 4 unreachable, 10 refuted, 11 undecided, 12 invalid.
    """
    # While a full disk or a closed pipe can still be reported as the command's own failure.
    click.get_current_context().call_on_close(sys.stdout.flush)


@tuned_process()
def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        onrecord()
    except OnrecordError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        kind = Unreachable if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else Refused
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), kind.exit_status)
    except MemoryError:
        _fail("it ran out of memory; run the same command with more, or on fewer rows", Unreachable.exit_status)
    except UnicodeEncodeError:
        _fail("an argument is not valid UTF-8", Refused.exit_status)


def _fail(message: str, status: int) -> None:
    from onrecord.render.terminal import plain

    click.echo(f"onrecord: {plain(message)}", err=True)
    sys.exit(status)
