"""The paths that bypass the sandbox: may a thread fetch this URL, see this result, use this server?

These are the host rules. Whether `web_fetch` has seen the URL before is asked after them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct

from egressgate.rules.agent import ToolName
from egressgate.rules.domain import first_covering, plain_path
from egressgate.rules.environment import Networking
from egressgate.rules.host import Host, InvalidHost, parse_target
from egressgate.rules.pattern import PatternSet
from egressgate.rules.thread import Thread

type Via = Literal["web_fetch", "web_search", "mcp"]
type WebReason = Literal[
    "allowed_domain",
    "allowed_host",
    "mcp_servers_allowed",
    "unrestricted",
    "tool_disabled",
    "invalid_url",
    "no_domain_permitted",
    "blocked_domain",
    "domain_not_allowed",
    "host_not_allowed",
]

_URL = re.compile(r"(?:(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]*)://)?[^/?#]*(?P<path>[^?#]*)")
# What a refused fetch returns. The codes are the API's; it does not publish its sentences.
_FETCH_ERRORS: dict[WebReason, tuple[str, str]] = {
    "tool_disabled": ("unavailable", "This agent does not have web_fetch."),
    "invalid_url": ("invalid_tool_input", "This is not a valid http or https URL."),
    "no_domain_permitted": ("url_not_allowed", "No domain is permitted for this agent."),
    "blocked_domain": ("url_not_allowed", "{} is in blocked_domains."),
    "domain_not_allowed": ("url_not_allowed", "{} is not in allowed_domains."),
    "host_not_allowed": ("url_not_allowed", "{} is not in the environment's allowed_hosts."),
}


class WebVerdict(Struct, frozen=True, gc=False):
    via: Via
    host: Host | None
    """None if the URL is invalid."""
    allowed: bool
    reason: WebReason
    rule: str | None = None
    """The entry that decided, if one did."""
    agent: str | None = None
    """The label of the agent whose list or setting decided, if one did."""

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def code(self) -> str | None:
        """The error code of a refused fetch. A refused search result is just left out."""
        return _FETCH_ERRORS[self.reason][0] if self._is_failed_fetch else None

    @property
    def text(self) -> str | None:
        """The text of a refused fetch's tool result, which has `is_error: true`."""
        if not self._is_failed_fetch:
            return None
        code, sentence = _FETCH_ERRORS[self.reason]
        return f"{code}: {sentence.format(self.host)}"

    @property
    def _is_failed_fetch(self) -> bool:
        return self.via == "web_fetch" and not self.allowed


@dataclass(frozen=True)
class WebRules:
    """An environment's hold on the web tools and MCP. No URL makes a method raise."""

    networking: Networking | None = None
    """None for a self-hosted environment, and for one without the block: neither limits them."""

    def fetch(self, thread: Thread, url: str) -> WebVerdict:
        """Decide a `web_fetch` URL, or a redirect's. One without a scheme is accepted."""
        return self.judge("web_fetch", thread, url)

    def search(self, thread: Thread, url: str) -> WebVerdict:
        """Decide whether `web_search` shows the result that has this address."""
        return self.judge("web_search", thread, url)

    def judge(self, tool: ToolName, thread: Thread, url: str) -> WebVerdict:
        host, path = split_url(url)
        if not thread.agent.tool(tool).enabled:
            return WebVerdict(tool, host, False, "tool_disabled", None, thread.agent.label)
        if host is None:
            return WebVerdict(tool, None, False, "invalid_url")
        if thread.permitted(tool) == ():
            return WebVerdict(tool, host, False, "no_domain_permitted")

        by_list = None
        for agent in thread.agents:
            lists = agent.tool(tool)
            if domain := first_covering(lists.blocked_domains, host, path):
                return WebVerdict(tool, host, False, "blocked_domain", str(domain), agent.label)
            if lists.allowed_domains is None:
                continue
            if not (domain := first_covering(lists.allowed_domains, host, path)):
                return WebVerdict(tool, host, False, "domain_not_allowed", None, agent.label)
            by_list = by_list or WebVerdict(
                tool, host, True, "allowed_domain", str(domain), agent.label
            )
        by_environment = self._by_environment(tool, host)
        return by_list if by_list and by_environment else by_environment

    def mcp(self, url: str) -> WebVerdict:
        """Decide an MCP server's URL or host. No agent's lists apply, so it takes no thread."""
        host, _ = split_url(url)
        if host is None:
            return WebVerdict("mcp", None, False, "invalid_url")
        verdict = self._by_environment("mcp", host)
        if not verdict and self.networking and self.networking.allow_mcp_servers:
            return WebVerdict("mcp", host, True, "mcp_servers_allowed")
        return verdict

    @property
    def is_limited(self) -> bool:
        return self.networking is not None and self.networking.type == "limited"

    @cached_property
    def listed(self) -> PatternSet:
        return PatternSet(self.networking.allowed_hosts if self.networking else ())

    def _by_environment(self, via: Via, host: Host) -> WebVerdict:
        """`allow_package_managers` opens nothing on these paths."""
        if not self.is_limited:
            return WebVerdict(via, host, True, "unrestricted")
        if rule := self.listed.match(host):
            return WebVerdict(via, host, True, "allowed_host", rule)
        return WebVerdict(via, host, False, "host_not_allowed")


def split_url(url: str) -> tuple[Host | None, str]:
    """The host and path of an http or https URL, whose scheme may be left out."""
    match = _URL.match(url.strip())
    assert match
    if (match["scheme"] or "https").lower() not in ("http", "https"):
        return None, ""
    try:
        return parse_target(url)[0], plain_path(match["path"] or "/")
    except InvalidHost:
        return None, ""


def mcp_blocked_message(servers: Iterable[tuple[str, Host]]) -> str:
    """The API's own words, given each blocked server's name and host."""
    listing = ", ".join(f'"{name}" ({host})' for name, host in servers)
    return (
        f"MCP server host(s) blocked by environment network policy: {listing}. "
        "Add these hosts to the environment's allowed_hosts, or set allow_mcp_servers=true."
    )
