"""The `networking` block. Nothing in it is tolerated or guessed: a slip could open the network."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from egressgate.files.document import Mapping, Node, Scalar, Sequence, as_boolean, is_null
from egressgate.files.problems import Report, quote
from egressgate.rules.address import AddressRules
from egressgate.rules.advice import entry_warning
from egressgate.rules.environment import Networking
from egressgate.rules.pattern import InvalidPattern, Pattern, parse_pattern

MAX_ENTRIES = 100_000
FIELDS = ("allowed_hosts", "allow_package_managers", "allow_mcp_servers")

NO_DENY_LIST = "An environment cannot list hosts to refuse; the proxy's --blocklist can."

_DENYING = re.compile(r"block|den[yi]|disallow|exclude|forbid|blacklist", re.I)
_WRONG_TYPES = {
    "package_managers_and_custom": "is outdated. Write `type: limited` with "
    "`allow_package_managers: true`, and list the other hosts in `allowed_hosts`.",
    "allowlist": "does not exist. Write `type: limited`, and list the hosts in `allowed_hosts`.",
}


def read_networking(node: Node, report: Report, addresses: AddressRules) -> Networking:
    """Read the block. If it reports an error, the result only serves to find further errors."""
    if not isinstance(node, Mapping):
        report.error(node.line, "`networking` must be a mapping, such as `{type: limited}`.")
        return Networking()
    for key in node.values:
        if key not in ("type", *FIELDS):
            report.error(node.key_lines[key], _unknown_key(key))

    kind = node.text("type")
    if kind == "unrestricted":
        for key in filter(node.get, FIELDS):
            report.error(
                node.key_lines[key],
                f"`{key}` has no effect under `type: unrestricted`. "
                "Write `type: limited`, or remove it.",
            )
        return Networking("unrestricted")
    if kind is None:
        report.error(node.line, "`networking` needs a `type`. Add `type: limited`.")
    elif kind != "limited":
        fix = _WRONG_TYPES.get(kind, "is not known. Write `limited` or `unrestricted`.")
        report.error(node.key_lines["type"], f"Networking type {quote(kind)} {fix}")

    entries = list(_entries(node, report))
    return Networking(
        allowed_hosts=read_patterns(entries, "`allowed_hosts` entry", report, addresses),
        allow_package_managers=read_boolean(node, "allow_package_managers", report),
        allow_mcp_servers=read_boolean(node, "allow_mcp_servers", report),
    )


def read_patterns(
    entries: list[tuple[int, str]], label: str, report: Report, addresses: AddressRules | None
) -> tuple[Pattern, ...]:
    """Parse numbered entries. Given the address rules, also warn of entries that mislead."""
    if len(entries) > MAX_ENTRIES:
        line, _ = entries[MAX_ENTRIES]
        report.error(line, f"The list passes the limit of {MAX_ENTRIES:,} entries.")
        return ()
    patterns: dict[Pattern, None] = {}
    for line, text in entries:
        try:
            pattern = parse_pattern(text)
        except InvalidPattern as error:
            report.error(line, f"{label} {quote(text)} {error}")
            continue
        patterns[pattern] = None
        if addresses and (warning := entry_warning(pattern, addresses)):
            report.warn(line, warning)
    return tuple(patterns)


def closest(key: str, known: Iterable[str], cutoff: float) -> str | None:
    matches = get_close_matches(key[:100].lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def is_deny_list(key: str) -> bool:
    return bool(_DENYING.match(key))


def _unknown_key(key: str) -> str:
    if is_deny_list(key):  # `allowed_hosts` is the closest key, and the worst advice
        fix = NO_DENY_LIST
    elif key == "packages":
        fix = "Put it beside `networking`."
    elif meant := closest(key, ("type", *FIELDS), cutoff=0.5):
        fix = f"Did you mean `{meant}`?"
    else:
        fix = f"It takes `type`, `{'`, `'.join(FIELDS)}`."
    return f"`networking` has no key {quote(key)}. {fix}"


def _entries(block: Mapping, report: Report) -> Iterable[tuple[int, str]]:
    node = block.get("allowed_hosts")
    if isinstance(node, Sequence):
        for item in node.items:
            if isinstance(item, Scalar) and not is_null(item) and as_boolean(item) is None:
                yield item.line, item.text
            else:
                report.error(
                    item.line,
                    'Each `allowed_hosts` entry must be a bare host name, such as "example.com".',
                )
    elif node:
        example = quote(node.text if isinstance(node, Scalar) else "example.com")
        report.error(
            node.line, f"`allowed_hosts` must be a list. Write `allowed_hosts: [{example}]`."
        )


def read_boolean(block: Mapping, key: str, report: Report) -> bool:
    node = block.get(key)
    value = as_boolean(node) if node else False
    if value is None:
        report.error(block.key_lines[key], f"`{key}` must be `true` or `false`, without quotes.")
    return bool(value)
