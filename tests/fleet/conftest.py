import pytest

from tests.fleet.site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"))
