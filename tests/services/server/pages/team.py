"""The real `onrecord serve`, with its workers in processes of their own, for a whole module to share."""

from contextlib import ExitStack

import pytest

from tests.services.server.support import own_redis, serving, url_of, working
from tests.support import free_port


class Team:
    """`admin` is the founder's client. The service comes back at the same address, with no session left."""

    def __init__(self, folder, redis_url):
        self.folder, self.redis_url, self.port = folder, redis_url, free_port()
        self._service = None

    def start(self):
        if self._service is None:
            self._service = ExitStack()
            options = "--workers", 0, "--port", self.port
            self.served = self._service.enter_context(serving(self.folder, *options, ledger=self.redis_url))
            self.url, self.admin = self.served.url, self.served.admin

    def stop(self):
        if self._service is not None:
            service, self._service = self._service, None
            service.close()

    def restart(self):
        self.stop()
        self.start()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with own_redis(folder / "redis") as port, ExitStack() as stack:
        team = Team(folder, url_of(port))
        stack.callback(team.stop)
        team.start()
        key = team.admin.token("worker", ["worker"])
        stack.enter_context(working(folder / "worker.log", ledger=team.redis_url, key=key, home=folder / "worker"))
        yield team
