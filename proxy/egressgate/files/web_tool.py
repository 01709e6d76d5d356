"""The entry for `web_fetch` or `web_search` in a toolset's `configs`."""

import re
from collections.abc import Collection

from egressgate.files.document import Scalar
from egressgate.files.fields import Fields, as_text
from egressgate.files.problems import quote
from egressgate.rules.agent import (
    WEB_TOOLS,
    SourceFilter,
    ToolName,
    UrlSources,
    UserLocation,
    WebTool,
)
from egressgate.rules.domain import MAX_DOMAINS, Domain, InvalidDomain, parse_domain
from egressgate.rules.place import Place
from egressgate.rules.suffixes import is_shared

CONFIG_KEYS = ("name", "type", "enabled", "permission_policy")
WEB_KEYS = {
    "web_fetch": ("allowed_domains", "blocked_domains", "max_content_tokens", "url_sources"),
    "web_search": ("allowed_domains", "blocked_domains", "user_location"),
}
LOCATION_KEYS = ("city", "region", "country", "timezone")
SOURCE_KEYS = ("user_input", "client_tool_results", "server_tool_results")
MAX_SOURCE_TOOLS = 128

_UNSUPPORTED = ("max_uses", "citations", "cache_control")  # the Messages API has these


def read_web_tool(
    config: Fields, name: ToolName, enabled: bool, custom_tools: Collection[str]
) -> WebTool:
    config.check_keys((*CONFIG_KEYS, *WEB_KEYS[name], *_UNSUPPORTED))
    for key in filter(config.node.get, _UNSUPPORTED):
        config.error(key, f"`{key}` is not supported for a managed agent's tools. Remove it.")
    if config.node.get("allowed_domains") and config.node.get("blocked_domains"):
        config.error(
            "blocked_domains", "Only one of allowed_domains or blocked_domains may be set."
        )
    is_fetch = name == "web_fetch"
    return WebTool(
        enabled=enabled,
        allowed_domains=_domains(config, "allowed_domains", name),
        blocked_domains=_domains(config, "blocked_domains", name) or (),
        max_content_tokens=config.positive("max_content_tokens") if is_fetch else None,
        url_sources=_url_sources(config, custom_tools) if is_fetch else UrlSources(),
        user_location=None if is_fetch else _user_location(config),
        place=config.place(),
    )


def _domains(config: Fields, key: str, tool: ToolName) -> tuple[Domain, ...] | None:
    items, report = config.items(key, MAX_DOMAINS), config.report
    if items is None:
        return None
    if not items:
        config.error(
            key, f"{key}: Empty list of domains is ambiguous. Provide at least one domain or null."
        )
    positions: dict[Domain, int] = {}
    for position, item in enumerate(items):
        try:
            if (text := as_text(item)) is None:
                raise InvalidDomain('an entry is text, such as "example.com"')
            place = Place(report.file, item.line or None)
            domain = parse_domain(text, takes_path=tool == "web_search", place=place)
            if (first := positions.setdefault(domain, position)) != position:
                raise InvalidDomain(f'"{domain}" repeats entry {first}; list each domain once')
        except InvalidDomain as error:
            report.error(item.line, f"{key}.{position}: {error}")
            continue
        if "*" in domain.path:
            report.warn(
                item.line, f"A path is a prefix, so the * in {quote(text)} is no wildcard here."
            )
        if key == "allowed_domains" and not domain.path and is_shared(domain.name):
            report.warn(
                item.line,
                f'"{domain}" covers shared hosting, where anyone can get a subdomain. '
                "List the exact hosts instead.",
            )
    return tuple(positions)


def _user_location(config: Fields) -> UserLocation | None:
    if not (fields := config.mapping("user_location")):
        return None
    fields.check_keys(("type", *LOCATION_KEYS))
    fields.choice("type", ("approximate",))
    location = UserLocation(*map(fields.text, LOCATION_KEYS))
    if location.country is not None and not re.fullmatch("[A-Z]{2}", location.country):
        fields.error("country", "`country` must be a two-letter code in upper case, such as US.")
    if location.timezone is not None and not _is_timezone(location.timezone):
        if _is_timezone("America/Chicago"):
            fields.error("timezone", "`timezone` must be an IANA name, such as America/Chicago.")
        else:
            fields.report.note(
                fields.place("timezone").line,
                "`timezone` was not checked, as this machine has no time zone database.",
            )
    return location


def _is_timezone(name: str) -> bool:
    from zoneinfo import ZoneInfo  # few agents need it, and every run would pay for the import

    if not re.fullmatch(r"[A-Z][\w+-]*(?:/[\w+-]+){0,2}", name):  # not localtime, or posix/…
        return False
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        return False
    return True


def _url_sources(config: Fields, custom_tools: Collection[str]) -> UrlSources:
    if not (fields := config.mapping("url_sources")):
        return UrlSources()
    fields.check_keys(SOURCE_KEYS)
    user, client, server = filters = (
        _source(fields, "user_input", None),
        _source(fields, "client_tool_results", custom_tools),
        _source(fields, "server_tool_results", WEB_TOOLS),
    )
    if all(x.type == "none" for x in filters):
        config.error(
            "url_sources",
            "`url_sources` cannot turn off all three sources. Disable `web_fetch` instead.",
        )
    return UrlSources(user.type == "all", client, server)


def _source(sources: Fields, key: str, tools: Collection[str] | None) -> SourceFilter:
    """`tools` holds the names that a list may give, if this source takes a list."""
    if isinstance(node := sources.node.get(key), Scalar):
        if node.text not in ("all", "none"):
            sources.error(key, f"`{key}` must be `all`, `none`, or a mapping with a `type`.")
        return SourceFilter("none" if node.text == "none" else "all")
    if not (fields := sources.mapping(key)):
        return SourceFilter()
    kind = fields.choice("type", ("all", "none", *(() if tools is None else ("only", "except"))))
    if tools is not None and kind in ("only", "except"):
        fields.check_keys(("type", "tools"))
        return SourceFilter("only" if kind == "only" else "except", _tool_names(fields, tools))
    if kind and fields.node.get("tools"):
        fields.error("tools", f"`tools` has no effect under `type: {kind}`. Remove it.")
    return SourceFilter("none" if kind == "none" else "all")


def _tool_names(source: Fields, known: Collection[str]) -> frozenset[str]:
    if not source.items("tools"):
        source.error("tools", f"{source.label} needs at least one entry in `tools`.")
    names: set[str] = set()
    for entry in source.mappings("tools", MAX_SOURCE_TOOLS):
        entry.check_keys(("type", "name"))
        entry.choice("type", ("tool_reference",))
        if not (name := entry.text("name", required=True)):
            continue
        if name in names:
            entry.error("name", f"{quote(name)} is given twice. Keep one.")
        elif name not in known:
            wanted = "web_fetch or web_search" if known is WEB_TOOLS else "a custom tool in `tools`"
            entry.error("name", f"{quote(name)} is not {wanted}.")
        names.add(name)
    return frozenset(names)
