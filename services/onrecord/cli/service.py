"""The team service: `serve`, `worker` and `doctor`."""

from collections.abc import Callable

import click

from onrecord.cli.common import json_option
from onrecord_schemas.errors import Refused

POSITIVE = click.FloatRange(0, 10**6, min_open=True)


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
def serve() -> None:
    """Serve the API and pages, with a request gateway and a worker."""


@click.command()
@job_options
@json_option
def worker(job_seconds: float, job_memory: int, reclaim_seconds: float, as_json: bool) -> None:
    """Judge the runs of a Redis ledger, until stopped. Start as many as you like; logs are always JSON."""
    from onrecord.service.logs import log_as_json
    from onrecord.service.process import run_until_signalled
    from onrecord.settings import Location, home_folder, own_key
    from onrecord_workers.consumer.groups import Timing
    from onrecord_workers.consumer.sandbox import JobLimits
    from onrecord_workers.consumer.worker import work

    location = Location.of()
    if location.transport == "folder":
        raise Refused(f"the ledger in {location!r} needs no worker, since `onrecord run` judges in its own process")
    if location.transport == "http":
        raise Refused("a worker talks to Redis itself; set ONRECORD_LEDGER to the service's Redis URL")
    log_as_json()
    limits = JobLimits(job_seconds, job_memory)
    run_until_signalled(work(location.address, own_key(home_folder()), limits, Timing(reclaim_seconds)))


@click.command()
def doctor() -> None:
    """Check a deployment."""
