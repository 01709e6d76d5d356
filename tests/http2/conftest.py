import pytest

from tests.support.grpc_peers import GrpcOrigin
from tests.support.http2_peers import Http2Origin


@pytest.fixture
def opened():
    return True


@pytest.fixture
def service(ca, proxy):
    """It ends before the proxy's log is verified, and closes its clients."""
    with GrpcOrigin(ca) as service:
        yield service


@pytest.fixture
def h2_origin(ca):
    with Http2Origin(ca) as origin:
        yield origin
