"""The team service: `serve`, `worker` and `doctor`."""

import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from onrecord.cli.common import emit, json_option, open_client
from onrecord.render.report import Table
from onrecord.render.terminal import screen
from onrecord_schemas.errors import Refused, Tampered, Unreachable

POSITIVE = click.FloatRange(0, 10**6, min_open=True)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

WELCOME = """Serving {url}, with the ledger {ledger}

  Connect:         export ONRECORD_LEDGER={url}
  Add a person:    onrecord invite NAME --role author --role runner --role owner
  Add a CI job:    onrecord token ci --role runner

{pages}"""


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        ("--job-seconds", POSITIVE, 600, "The time that one job may take."),
        ("--job-memory", click.IntRange(128), 4096, "The memory that one job may take, in MiB."),
        ("--reclaim-seconds", POSITIVE, 10, "How long a silent process keeps a job before another takes it over."),
    )
    for name, kind, default, help in reversed(options):
        command = click.option(name, type=kind, default=default, show_default=True, help=help)(command)
    return command


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8417, show_default=True, help="0 takes a free one.")
@click.option("--url", "urls", multiple=True, help="The address that callers use, if it is not loopback. Repeatable.")
@click.option("--tls-certificate", type=FILE, help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", type=FILE, help="Its private key, if that is in a file of its own.")
@click.option("--rate", type=click.IntRange(1), default=500, show_default=True, help="Requests a second, per caller.")
@click.option("--workers", type=click.IntRange(0, 64), default=1, show_default=True, help="Workers in this process.")
@click.option(
    "--audit-hours",
    type=click.FloatRange(0, 8760),
    default=24,
    show_default=True,
    help="How often the service audits its ledger; 0 for never.",
)
@job_options
@json_option
def serve(job_seconds: float, job_memory: int, reclaim_seconds: float, as_json: bool, **given: Any) -> None:
    """Serve the API and the pages, with a request gateway and a worker.

    With a Redis URL in ONRECORD_LEDGER it serves that. With a folder, or none, it runs a Redis of its own there,
    into which it moves any ledger that the folder holds. ONRECORD_WEBHOOK and ONRECORD_SLACK name addresses to notify.
    """
    from onrecord.client.rotation import current_key
    from onrecord.client.settings import Location, home_folder
    from onrecord.server import serve as service
    from onrecord.server.logs import log_as_json
    from onrecord.server.pages import advice
    from onrecord_workers.consumer.groups import Timing
    from onrecord_workers.consumer.sandbox import JobLimits

    def announce(url: str, ledger: str) -> None:
        emit({"url": url, "ledger": ledger}, as_json, WELCOME.format(url=url, ledger=ledger, pages=advice(url)))
        sys.stdout.flush()

    if given["tls_key"] and not given["tls_certificate"]:
        raise Refused("--tls-key needs --tls-certificate")
    log_as_json()
    options = service.Options(**given, limits=JobLimits(job_seconds, job_memory), timing=Timing(reclaim_seconds))
    location = Location.of()
    service.serve(location, partial(current_key, location, home_folder()), options, announce)


@click.command()
@job_options
@json_option
def worker(job_seconds: float, job_memory: int, reclaim_seconds: float, as_json: bool) -> None:
    """Judge the runs of a Redis ledger, until stopped. Start as many as you like; logs are always JSON."""
    from onrecord.client.rotation import current_key
    from onrecord.client.settings import Location, home_folder
    from onrecord.server.logs import log_as_json
    from onrecord.server.process import run_until_signalled
    from onrecord_workers.consumer.groups import Timing
    from onrecord_workers.consumer.sandbox import JobLimits
    from onrecord_workers.consumer.worker import work

    location = Location.of()
    if location.transport == "http":
        raise Refused("a worker talks to Redis itself; set ONRECORD_LEDGER to the service's Redis URL")
    if location.redis_url is None:
        raise Refused(f"the ledger in {location!r} needs no worker, since `onrecord run` judges in its own process")
    log_as_json()
    limits, key = JobLimits(job_seconds, job_memory), partial(current_key, location, home_folder())
    # A served folder's Redis runs while some store is open on it.
    with closing(location.store()) as store:
        # A wrong ONRECORD_EVIDENCE is refused, and an outage waited for.
        with suppress(Unreachable):
            store.check_evidence()
        run_until_signalled(work(location.redis_url, key, limits, Timing(reclaim_seconds)))


@click.command()
@click.option(
    "--notify", is_flag=True, help="Send a test message to each ONRECORD_WEBHOOK and ONRECORD_SLACK set here."
)
@json_option
def doctor(notify: bool, as_json: bool) -> None:
    """Check a deployment: the ledger, its evidence, its stores, the clock and your key. Exits 3 if a check fails."""
    from onrecord.server.doctor import diagnose

    checks = diagnose(open_client(), notify=notify)
    ok = all(check.status != "failed" for check in checks)
    rows = [(check.status, check.check, check.detail) for check in checks]
    emit({"ok": ok, "checks": checks}, as_json, lambda: screen([Table("", ("status", "check", "detail"), rows)]))
    sys.exit(0 if ok else Tampered.exit_status)
