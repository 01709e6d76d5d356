"""The listening sockets. They are opened before anything else starts, and outlive any worker."""

import os
import socket
from dataclasses import dataclass

from egressgate.rules.host import format_authority
from egressgate.settings import CannotRun, Settings

type Address = tuple[str, int]


@dataclass
class Ports:
    proxy: list[socket.socket]
    """One for each worker. Linux shares new connections out among them."""
    transparent: list[socket.socket]
    admin: socket.socket | None

    @classmethod
    def open(cls, settings: Settings) -> Ports:
        admin = _listen(settings.admin, "--admin", 1)
        return cls(
            _listen(settings.listen, "--listen", settings.workers),
            _listen(settings.transparent, "--transparent", settings.workers),
            admin[0] if admin else None,
        )

    @property
    def numbers(self) -> set[int]:
        firsts = (*self.proxy[:1], *self.transparent[:1], self.admin)
        return {sock.getsockname()[1] for sock in firsts if sock}

    def of_worker(self, number: int) -> list[socket.socket]:
        return [self.proxy[number], *self.transparent[number : number + 1]]

    def close_all_but_admin(self) -> None:
        for sock in self.proxy + self.transparent:
            sock.close()


def _listen(address: Address | None, flag: str, count: int) -> list[socket.socket]:
    if address is None:
        return []
    try:
        # Alone first: sockets that share a port would share it with a second proxy as well.
        alone = _server(address, is_shared=False)
        if count == 1:
            return [alone]
        with alone:
            address = address[0], alone.getsockname()[1]
        return [_server(address, is_shared=True) for _ in range(count)]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise CannotRun(
            f"Cannot listen on {format_authority(*address)}: {cause}. Choose another with {flag}."
        ) from None


def _server(address: Address, *, is_shared: bool) -> socket.socket:
    return socket.create_server(
        address,
        family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET,
        dualstack_ipv6=address[0] == "::",
        reuse_port=is_shared,
        backlog=65535,  # the kernel lowers it to its own limit
    )
