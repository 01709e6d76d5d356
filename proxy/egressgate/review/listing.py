"""Every rule in force, in the order in which they apply."""

from collections.abc import Iterator
from typing import NamedTuple

from egressgate.review.paths import Paths
from egressgate.rules.agent import WEB_TOOLS, ToolName
from egressgate.rules.policy import Policy
from egressgate.rules.thread import Thread
from egressgate.rules.web import WebRules


class Rule(NamedTuple):
    decision: str
    reason: str
    rule: str


def sandbox_rules(policy: Policy) -> list[Rule]:
    networking, addresses = policy.networking, policy.addresses
    packages = policy.package_hosts if networking.allow_package_managers else ()
    pinned = (f"{host}={','.join(x)}" for host, x in addresses.pinned.items())
    return [
        *(Rule("deny", "blocklisted", rule) for rule in policy.blocklist),
        *(Rule("allow", "allowed_host", rule) for rule in networking.allowed_hosts),
        *(Rule("allow", "package_manager", rule) for rule in packages),
        Rule("allow", "unrestricted", "every other host")
        if networking.type == "unrestricted"
        else Rule("deny", "host_not_allowed", "every other host"),
        *(Rule("allow", "allow_address", str(network)) for network in addresses.granted),
        *(Rule("allow", "add_host", rule) for rule in pinned),
        Rule("deny", "private_dest_ip", "every other address that is not public"),
    ]


def other_rules(paths: Paths) -> dict[str, list[Rule]]:
    """By path, or by credential."""
    rules: dict[str, list[Rule]] = {}
    web = WebRules(paths.policy.networking)
    if paths.thread:
        rules |= {tool: list(_tool_rules(web, paths.thread, tool)) for tool in WEB_TOOLS}
        verdicts = ((x.name, web.mcp(x.url)) for x in paths.thread.agent.mcp_servers)
        rules["mcp"] = [
            Rule("allow" if x else "deny", x.reason, f"{x.host} ({name})") for name, x in verdicts
        ]
    for credential in paths.credentials:
        if credential.serves(paths.policy.environment):
            rules[f"credential {credential.name}"] = (
                [Rule("allow", "credential_unrestricted", "every host that the sandbox reaches")]
                if credential.hosts is None
                else [Rule("allow", "credential_host", host) for host in credential.hosts]
            )
    return rules


def _tool_rules(web: WebRules, thread: Thread, tool: ToolName) -> Iterator[Rule]:
    if not thread.agent.tool(tool).enabled:
        yield Rule("deny", "tool_disabled", "every host")
        return
    yield from (Rule("deny", "blocked_domain", str(x)) for x in dict.fromkeys(thread.blocked(tool)))
    if web.is_limited:
        yield Rule("deny", "host_not_allowed", "every host that is not in allowed_hosts")
    if (permitted := thread.permitted(tool)) is None:
        yield Rule(
            "allow", "allowed_host" if web.is_limited else "unrestricted", "every other host"
        )
    else:
        yield from (Rule("allow", "allowed_domain", str(domain)) for domain in permitted)
        reason = "domain_not_allowed" if permitted else "no_domain_permitted"
        yield Rule("deny", reason, "every other host")
