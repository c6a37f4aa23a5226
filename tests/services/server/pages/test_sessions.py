import pytest

from onrecord.server.pages.sessions import Sessions
from onrecord_schemas.errors import NotAuthorized


def test_a_spent_challenge_stays_spent_however_many_follow(monkeypatch):
    monkeypatch.setattr("onrecord.server.pages.sessions.MAX_KEPT", 2)
    sessions = Sessions()
    first, second, third = (sessions.challenge() for _ in range(3))
    sessions.spend(first)
    sessions.spend(second)
    for challenge in (third, first, second):
        with pytest.raises(NotAuthorized):
            sessions.spend(challenge)


@pytest.mark.parametrize(("seconds", "key"), [(60, "key"), (0, None)])
def test_a_session_ends_in_time_or_when_it_is_closed(seconds, key, monkeypatch):
    monkeypatch.setattr("onrecord.server.pages.sessions.SESSION_SECONDS", seconds)
    sessions = Sessions()
    token = sessions.open("key")
    assert sessions.visitor(token) == key
    sessions.close(token)
    assert sessions.visitor(token) is None
