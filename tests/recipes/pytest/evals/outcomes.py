"""One test for each way in which a test can end."""

import itertools

import pytest

attempts = itertools.count(1)


@pytest.fixture
def bad_teardown():
    yield
    raise OSError


@pytest.mark.flaky(reruns=2)
def test_third_time():
    assert next(attempts) == 3


@pytest.mark.flaky(reruns=2)
def test_never():
    raise AssertionError


@pytest.mark.xfail
def test_known_fault():
    raise AssertionError


@pytest.mark.xfail(run=False)
def test_not_run():
    pass


def test_fails_twice(bad_teardown):
    raise AssertionError


def test_teardown(bad_teardown):
    pass


def test_outage():
    raise ConnectionError


def test_interrupted():
    raise KeyboardInterrupt
