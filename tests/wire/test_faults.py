"""An error of ours refuses. The fault is planted in the proxy's process as Python starts."""

import pytest

from tests.support.origins import HELLO
from tests.support.policies import API, OTHER
from tests.support.tls import client_hello

SITECUSTOMIZE = """\
import os

from egressgate.{module} import {owner}

working = {owner}.{method}


def faulty(*args, **kwargs):
    if os.path.exists({switch!r}):
        raise RuntimeError("a planted fault")
    return working(*args, **kwargs)


{owner}.{method} = faulty
"""


@pytest.fixture
def launch_faulty(launch, tmp_path):
    """Start a proxy in which a method raises while a file exists. Returns both."""

    def launch_faulty(target):
        module, owner, method = target.rsplit(".", 2)
        switch = tmp_path / "faulty"
        code = SITECUSTOMIZE.format(module=module, owner=owner, method=method, switch=str(switch))
        (tmp_path / "sitecustomize.py").write_text(code)
        proxy = launch(env={"PYTHONPATH": tmp_path})
        proxy.expects_traceback = True
        return proxy, switch

    return launch_faulty


@pytest.mark.parametrize(
    "target",
    [
        "rules.policy.Policy.judge",
        "rules.address.AddressRules.permits",
        "gate.resolver.Resolver.look_up",
        "log.writer.LogWriter.write",
    ],
)
def test_a_fault_in_deciding_refuses_and_is_reported(launch_faulty, origin, target):
    proxy, switch = launch_faulty(target)
    switch.touch()
    for reply in (proxy.get(origin.url(API)), proxy.connect(origin.authority(API))):
        assert reply.refusal == (503, "internal_error")
        assert "planted" not in reply.text
    assert origin.dialled() == 0
    proxy.wait_for_message("a planted fault")

    switch.unlink()
    assert proxy.get(origin.url(OTHER)).body == HELLO


def test_a_fault_in_checking_first_bytes_closes_the_tunnel(launch_faulty, tcp_origin):
    proxy, switch = launch_faulty("gate.gate.Gate.check_opening")
    tunnel = proxy.tunnel(tcp_origin.authority())
    switch.touch()
    assert tunnel.send(client_hello(API)).read_until_cut() == b""
    assert tcp_origin.everything_received() == b""
