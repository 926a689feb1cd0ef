"""These tests are run by TestAdministration, which starts the cluster and sets their environment."""

import http.client
import os
from contextlib import closing

import pytest


@pytest.fixture
def settle():
    """A function that waits until every broker shows all changes so far."""

    def wait():
        with closing(http.client.HTTPConnection(os.environ["SETTLE_ADDRESS"], timeout=60)) as connection:
            connection.request("POST", "/")
            assert connection.getresponse().status == 200

    return wait
