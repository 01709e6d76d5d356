"""Here `proxy` and `launch` have --inspect, and `origin` and `tcp_origin` speak TLS."""

import pytest


@pytest.fixture
def opened():
    return True
