from contextlib import ExitStack
from functools import cache

import pytest

from tests.vault.vaults import STANDARD, assert_no_secret_in, placeholder, write_vault


@pytest.fixture
def opened():
    return True


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    return write_vault(tmp_path_factory.mktemp("vault") / "vault.json", *STANDARD)


@pytest.fixture(scope="session")
def vault_proxy(start_proxy, ca, vault):
    def start(way):
        saving = ["--save-stream-file", "flows"] if way == "mitmdump" else []
        options = {"vault": vault, "upstream_ca": ca.path, "arguments": saving}
        return start_proxy(stack, way, opened=True, **options)

    with ExitStack() as stack:
        yield cache(start)


@pytest.fixture
def proxy(vault_proxy, way):
    """It holds the standard vault. After each test, nothing that it wrote may hold a secret."""
    proxy = vault_proxy(way)
    proxy.start_afresh()
    yield proxy
    proxy.verify()
    assert_no_secret_in(proxy.process.output.encode())
    for file in proxy.log_path.parent.iterdir():
        assert_no_secret_in(file.read_bytes())


@pytest.fixture
def key(proxy):
    return placeholder(proxy).encode()
