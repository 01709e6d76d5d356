"""`explain`: what each way out makes of one URL."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from egressgate.files.problems import quote
from egressgate.gate.refusal import refusal
from egressgate.review.pairing import Use
from egressgate.rules.address import AddressRules
from egressgate.rules.agent import WEB_TOOLS, ToolName
from egressgate.rules.host import parse_target
from egressgate.rules.pattern import PatternSet
from egressgate.rules.policy import Policy, Verdict
from egressgate.rules.thread import Thread
from egressgate.rules.vault import Credential
from egressgate.rules.web import WebRules, WebVerdict, mcp_blocked_message

PATHS = ("sandbox", *WEB_TOOLS, "mcp")

# Each completes a sentence that begins with the host.
WHY = {
    "allowed_host": 'matches "{rule}" in allowed_hosts',
    "package_manager": "is on the package-manager list",
    "unrestricted": "passes, as the environment is unrestricted",
    "host_not_allowed": "is not in allowed_hosts",
    "blocklisted": 'matches "{rule}" in the blocklist',
    "private_dest_ip": "is not a public address",
    "self_hosted": "is not limited by the API: your own network decides",
    "outside_sandbox": "passes: this path bypasses your network",
    "allowed_domain": 'matches "{rule}" in allowed_domains of {agent}',
    "blocked_domain": 'matches "{rule}" in blocked_domains of {agent}',
    "domain_not_allowed": "is not in allowed_domains of {agent}",
    "no_domain_permitted": "is refused: the agents' lists share no domain",
    "tool_disabled": "is refused: the tool is off for {agent}",
    "invalid_url": "is not in an http or https URL",
    "mcp_servers_allowed": "passes by allow_mcp_servers",
    "credential_host": 'matches "{rule}" in its allowed_hosts',
    "credential_unrestricted": "passes, as the credential is unrestricted",
    "credential_host_not_listed": "is not in its allowed_hosts",
    "not_https": "is not reached by HTTPS",
    "other_environment": 'is refused: the credential is for "{rule}"',
    "sandbox_refused": "is refused to the sandbox",
}


class Row(NamedTuple):
    via: str
    """One of `PATHS`, or `credential`."""
    allowed: bool | None
    """None if no rule of ours decides. For a credential, whether the secret is sent."""
    reason: str
    result: str
    """What the agent gets back."""
    rule: str | None = None
    agent: str | None = None
    credential: str | None = None

    @property
    def why(self) -> str:
        return WHY[self.reason].format(rule=self.rule, agent=quote(self.agent or ""))


@dataclass(frozen=True)
class Paths:
    policy: Policy
    is_self_hosted: bool
    thread: Thread | None
    """Without one, only the sandbox and the credentials get rows."""
    credentials: tuple[Credential, ...] = ()
    use: Use = "session"

    def rows(self, target: str, verdict: Verdict) -> Iterator[Row]:
        """`verdict` is the policy's for the target."""
        yield self._sandbox(verdict)
        if self.thread:
            for tool in WEB_TOOLS:
                yield self._tool(self.thread, self._web.judge(tool, self.thread, target), tool)
            yield self._mcp(self.thread, self._web.mcp(target))
        for credential in self.credentials:
            yield self._credential(credential, target, verdict)

    @cached_property
    def _web(self) -> WebRules:
        return WebRules(self.policy.networking)

    def _sandbox(self, verdict: Verdict) -> Row:
        if self.is_self_hosted:
            return Row("sandbox", None, "self_hosted", "whatever your network answers")
        result = "the origin's reply"
        if not verdict:
            reply = refusal(verdict.reason, verdict.host, None, None)
            result = f"{reply.status} {reply.body.decode().strip()}"
        return Row("sandbox", verdict.allowed, verdict.reason, result, verdict.rule)

    def _tool(self, thread: Thread, verdict: WebVerdict, tool: ToolName) -> Row:
        if verdict.reason == "tool_disabled":
            result = "nothing: the agent is not offered the tool"
        elif not verdict:
            result = verdict.text or "nothing: the result is left out"
        elif tool == "web_search":
            result = "the result, if the search finds it"
        else:
            limit = f" (up to {n:,} tokens)" if (n := thread.max_content_tokens) else ""
            result = f"the page{limit}, or url_not_in_prior_context if it has not seen the URL"
        return self._web_row(verdict, result)

    def _mcp(self, thread: Thread, verdict: WebVerdict) -> Row:
        host = verdict.host
        names = [server.name for server in thread.agent.mcp_servers if server.host == host]
        if host is None:
            result = "400 when the agent is created"
        elif not verdict:
            error = "400" if self.use == "session" else "mcp_egress_blocked_error:"
            result = f"{error} {mcp_blocked_message((name, host) for name in names or ['NAME'])}"
        elif names:
            result = f"the tools of {', '.join(map(quote, names))}"
        else:
            result = "the server's tools, once it is in the agent's mcp_servers"
        return self._web_row(verdict, result)

    def _web_row(self, verdict: WebVerdict, result: str) -> Row:
        if verdict and verdict.host and AddressRules().always_refuses(verdict.host):
            result = "nothing: Anthropic's servers cannot reach your private addresses"
            return Row(verdict.via, False, "private_dest_ip", result)
        bypasses = self.is_self_hosted and verdict.reason == "unrestricted"
        reason = "outside_sandbox" if bypasses else verdict.reason
        return Row(verdict.via, verdict.allowed, reason, result, verdict.rule, verdict.agent)

    def _credential(self, credential: Credential, target: str, verdict: Verdict) -> Row:
        def row(allowed: bool, reason: str, result: str, rule: str | None = None) -> Row:
            return Row("credential", allowed, reason, result, rule, credential=credential.name)

        unswapped = "the origin's reply to the placeholder, which goes out as it is"
        if not credential.serves(self.policy.environment):
            return row(False, "other_environment", "no placeholder", credential.environment)
        if not (verdict or self.is_self_hosted):
            return row(False, "sandbox_refused", "the sandbox's 403: nothing is sent")
        if not credential.covers(verdict.host):
            return row(False, "credential_host_not_listed", unswapped)
        if not _is_https(target):
            return row(False, "not_https", unswapped)
        places = ["header values"] * credential.in_header + ["the body"] * credential.in_body
        result = f"the origin's reply to the secret, which is put in {' and '.join(places)}"
        rule = PatternSet(credential.hosts or ()).match(verdict.host)
        return row(True, "credential_host" if rule else "credential_unrestricted", result, rule)


def _is_https(target: str) -> bool:
    """A bare host stands for HTTPS, unless its port is 80."""
    scheme, marker, _ = target.strip().lower().partition("://")
    if marker and "/" not in scheme:
        return scheme in ("https", "wss")
    return parse_target(target)[1] != 80
