import pytest

import numfuse as nf


@pytest.fixture
def events():
    """Everything that listeners are told during the test."""
    heard = []
    with nf.add_activity_listener(heard.append):
        yield heard
