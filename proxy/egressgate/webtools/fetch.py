"""A fetch, from its URL to its document.

For each hop, in the gate's order: the rules allow it, the log works, the name is looked up, an
address passes, the decision is in the log. Only then is that address dialled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any
from urllib.parse import urljoin

from egressgate.gate.resolver import Answer
from egressgate.rules.address import AddressRules
from egressgate.rules.links import InvalidUrl, Url, parse_url
from egressgate.webtools.deadline import Deadline
from egressgate.webtools.journal import Journal
from egressgate.webtools.lookup import look_up
from egressgate.webtools.page import BYTES_A_TOKEN, document
from egressgate.webtools.results import FetchError
from egressgate.webtools.transport import Exchange, Transport
from egressgate.webtools.verdict import UrlVerdict, private_address

MAX_REDIRECTS = 10


@dataclass(frozen=True)
class Fetcher:
    journal: Journal
    transport: Transport
    addresses: AddressRules
    resolvers: tuple[str, ...]
    seconds: float

    def fetch(
        self,
        url: str,
        verdict: UrlVerdict,
        judge_redirect: Callable[[str], UrlVerdict],
        max_tokens: int | None,
    ) -> dict[str, Any]:
        """Raises `FetchError`."""
        deadline = Deadline(self.seconds)
        for hop in range(MAX_REDIRECTS + 1):
            if not verdict:
                raise self._refuse(verdict, port_of(url), is_redirect=hop > 0)
            exchange = self._get(parse_url(url), verdict, deadline, is_redirect=hop > 0)
            if exchange.location is None:
                break
            url = _resolve(exchange.url, exchange.location)
            verdict = judge_redirect(url)
        else:
            raise FetchError("url_not_accessible", f"It redirects over {MAX_REDIRECTS} times.")
        most = self.transport.max_bytes
        most = min(most, max_tokens * BYTES_A_TOKEN) if max_tokens else most
        return document(str(exchange.url), exchange.content_type, exchange.body, most, deadline)

    def _get(
        self, url: Url, verdict: UrlVerdict, deadline: Deadline, *, is_redirect: bool
    ) -> Exchange:
        if not self.journal.write():
            raise _log_failed()
        began, proxy = monotonic(), self.transport.proxy_for(url)
        answer = (
            Answer()  # a proxy looks names up itself
            if proxy
            else look_up(url.host, self.addresses, self.resolvers, deadline.left())
        )
        if answer.refused:
            refusal = private_address(url.host)
            raise self._refuse(refusal, url.port, answer.refused, is_redirect=is_redirect)

        exchange = Exchange(url, answer.addresses, proxy)
        decision = self.journal.decision("web_fetch", verdict, url.port)
        error: str | None = "proxy_internal_error"
        try:
            if not self.journal.write(decision):
                raise _log_failed()
            if answer.error:
                message = f"{url.host} could not be looked up."
                raise FetchError("url_not_accessible", message, logged_as=answer.error)
            self.transport.get(exchange, deadline)
            error = None
        except FetchError as failure:
            error = failure.logged_as
            raise
        finally:
            self.journal.close(decision, exchange, monotonic() - began, error)
        return exchange

    def _refuse(
        self,
        verdict: UrlVerdict,
        port: int | None,
        address: str | None = None,
        *,
        is_redirect: bool,
    ) -> FetchError:
        self.journal.write(self.journal.decision("web_fetch", verdict, port, address))
        if is_redirect:
            return FetchError("url_not_allowed", f"A redirect was refused. {verdict.message}")
        return FetchError(verdict.code or "url_not_allowed", verdict.message or "")


def port_of(url: object) -> int | None:
    try:
        return parse_url(url).port if isinstance(url, str) else None
    except InvalidUrl:
        return None


def _resolve(base: Url, location: str) -> str:
    try:
        url = urljoin(str(base), location.strip())
    except ValueError:
        return ""
    return url if "://" in url else ""  # `data:` or `mailto:` is not a name and a port


def _log_failed() -> FetchError:
    return FetchError("unavailable", "The decision log cannot be written.", logged_as="log_failed")
