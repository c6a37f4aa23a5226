import pytest

from onrecord.server.pages.sessions import Sessions, Visitor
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


def test_closing_a_session_ends_all_of_its_keys_and_nobody_elses():
    sessions = Sessions()
    tokens = [sessions.open(Visitor(key)) for key in ("mine", "mine", "theirs", None, None)]
    sessions.close(tokens[1])
    sessions.close(tokens[3])
    assert [sessions.visitor(token) for token in tokens] == [None, None, Visitor("theirs"), None, Visitor(None)]


@pytest.mark.parametrize(("seconds", "key"), [(60, Visitor("key")), (0, None)])
def test_a_session_ends_in_time_or_when_it_is_closed(seconds, key, monkeypatch):
    monkeypatch.setattr("onrecord.server.pages.sessions.SESSION_SECONDS", seconds)
    sessions = Sessions()
    token = sessions.open(Visitor("key"))
    assert sessions.visitor(token) == key
    sessions.close(token)
    assert sessions.visitor(token) is None
