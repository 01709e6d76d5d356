"""A real gRPC server and its clients. Messages are bare bytes, so nothing needs protoc."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from egressgate.files.authority import open_authority
from tests.support.policies import API
from tests.support.waiting import PATIENCE


def echo(messages, _):
    yield from messages


class GrpcOrigin(grpc.GenericRpcHandler):
    """Calls `app(messages, context)` for each call, of any kind. A test may replace `app`."""

    def __init__(self, ca, *, threads=16, options=()):
        self.app = echo
        self.calls = 0
        leaf = ca._ca.issue_cert(API)
        pair = leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
        self.server = grpc.server(ThreadPoolExecutor(threads), [self], options=options)
        self.port = self.server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        self._channels = []

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        for channel in self._channels:
            channel.close()
        self.server.stop(None).wait()

    def service(self, _):
        self.calls += 1
        return grpc.stream_stream_rpc_method_handler(self.app)

    def client(self, proxy, host=API, options=()):
        """One that trusts only the proxy's CA."""
        credentials = grpc.ssl_channel_credentials(open_authority(proxy.ca_dir).chain[-1])
        options = [("grpc.http_proxy", proxy.url), ("grpc.use_local_subchannel_pool", 1), *options]
        self._channels.append(grpc.secure_channel(f"{host}:{self.port}", credentials, options))
        return GrpcClient(self._channels[-1])


class GrpcClient:
    def __init__(self, channel):
        self.channel = channel

    def call(self, message=b"hello", **how):
        return self.channel.unary_unary("/Test/Call")(message, timeout=PATIENCE, **how)

    def stream(self, messages, timeout=5 * PATIENCE, **how):
        return self.channel.stream_stream("/Test/Stream")(iter(messages), timeout=timeout, **how)

    def failure(self, **how):
        with pytest.raises(grpc.RpcError) as caught:
            self.call(**how)
        return caught.value
