"""What the peers do in the benchmark. This file runs in their environment: python peer_scripts.py TASK ARGUMENTS."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5


def online_test(path, *metrics):
    import pyarrow.parquet
    import tea_tasting

    means = {name: tea_tasting.Mean(name) for name in metrics}
    experiment = tea_tasting.Experiment(means | {"split": tea_tasting.SampleRatio()})
    print(experiment.analyze(pyarrow.parquet.read_table(path, columns=["variant", *metrics]), control="old"))


def _application(path):
    from eventsourcing.application import Application
    from eventsourcing.domain import DomainEvent

    global Noted

    class Noted(DomainEvent):
        body: dict

    application = Application({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": path})
    with application.recorder.datastore.transaction(commit=False) as cursor:
        cursor.execute("PRAGMA synchronous")
        assert cursor.fetchone()[0] == 2, "synchronous must be FULL"

    def event(number, body):
        return Noted(
            originator_id=uuid5(NAMESPACE_OID, str(number)),
            originator_version=1,
            timestamp=Noted.create_timestamp(),
            body=body,
        )

    return application, event


def appends(path, callers, count):
    application, event = _application(path)

    def work(caller):
        for number in range(caller, int(count), int(callers)):
            application.save(event(number, {"experiment": "trial", "text": f"Synthetic note {number}."}))

    started = time.perf_counter()
    with ThreadPoolExecutor(int(callers)) as pool:
        list(pool.map(work, range(int(callers))))
    print(time.perf_counter() - started)


def replay(path, sample, count):
    """Stores the commands and events of the sample's entries, without hashes or signatures, then times decoding."""
    application, event = _application(path)
    entries = map(json.loads, Path(sample).read_bytes().splitlines())
    bodies = [entry["request"]["command"] | {"event": entry["event"]} for entry in entries]
    for start in range(application.recorder.max_notification_id() or 0, int(count), 10_000):
        numbers = range(start, min(start + 10_000, int(count)))
        application.save(*(event(number, bodies[number % len(bodies)]) for number in numbers))
    started = time.perf_counter()
    for start in range(1, int(count) + 1, 1_000):
        for notification in application.recorder.select_notifications(start, 1_000):
            application.mapper.to_domain_event(notification)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
