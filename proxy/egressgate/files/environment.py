"""Environments in the shapes that people keep: requests, responses, lists and fragments.

An environment holds a `config`, which holds a `networking` block. A file may start at any of the
three. Outside the block, unknown keys are tolerated unless they look like rules gone astray.
"""

from pathlib import Path
from typing import NamedTuple

from egressgate.files.document import Mapping, Node, Sequence, read_documents
from egressgate.files.networking import FIELDS, NO_DENY_LIST, closest, is_deny_list, read_networking
from egressgate.files.problems import Problem, Report, quote
from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Environment, Networking

NO_ENVIRONMENT = "The file holds no environment. The least is `type: limited`."

_LISTS = ("data", "environments")
_CONFIG_TYPES = ("cloud", "self_hosted")
_BLOCK_TYPES = ("limited", "unrestricted", "package_managers_and_custom", "allowlist")
_PACKAGE_MANAGERS = ("apt", "cargo", "gem", "go", "npm", "pip")
_OTHER_RESOURCES = {"model": "an agent", "environment_id": "a deployment or a session"}
_HOMES = {
    "config": "at the top of an environment",
    "networking": "under `config`",
    **dict.fromkeys(FIELDS, "under `networking`"),
}


class Definition(NamedTuple):
    """An environment, with the line where its rules begin and the problems that are its own."""

    environment: Environment
    line: int | None
    problems: list[Problem]


def read_environments(path: Path, report: Report, addresses: AddressRules) -> list[Definition]:
    """Every environment in the file. Errors go to the report, and are not always raised."""
    nodes = [x for root in read_documents(path, report) for _, x in members(root, report, _LISTS)]
    if not nodes:
        report.error(None, NO_ENVIRONMENT)
    definitions = [define_environment(node, report.file, addresses) for node in nodes]
    report.extend(problem for x in definitions for problem in x.problems)
    return definitions


def define_environment(node: Node, file: str, addresses: AddressRules) -> Definition:
    return _Reader(Report(file), addresses).define(node)


def without_rules(environment: Environment) -> str:
    """What it means that the environment has no `networking`, and what to write."""
    limited = "`networking: {type: limited, allowed_hosts: [api.example.com]}`"
    if environment.self_hosted:
        return (
            "The API limits nothing in a self-hosted environment. The proxy needs its rules in a "
            f"file of their own, such as {limited}."
        )
    return (
        "There is no `networking` block, so the API would make this environment unrestricted. "
        f"The proxy needs one: write {limited} or `networking: {{type: unrestricted}}`."
    )


def members(document: Node, report: Report, keys: tuple[str, ...]) -> list[tuple[str, Node]]:
    """The items of the lists under these keys, each with its key; or else the document's own."""
    lists = [("", document)]
    if isinstance(document, Mapping) and not document.has("config", "networking", "type"):
        lists = [(key, node) for key in keys if (node := document.get(key))] or lists
        if lists[0][1] is not document:
            _check_keys(document, report, expected=keys)
    return [(key, y) for key, x in lists for y in (x.items if isinstance(x, Sequence) else [x])]


class _Reader:
    """Reads one environment. After an error, its result only serves to find further errors."""

    def __init__(self, report: Report, addresses: AddressRules) -> None:
        self._report = report
        self._addresses = addresses

    def define(self, node: Node) -> Definition:
        if isinstance(node, Mapping):
            environment, line = self._any_level(node), node.key_lines.get("config", node.line)
        else:
            environment, line = Environment(), node.line
            self._report.error(
                line, "Expected a mapping, such as `{type: limited, allowed_hosts: [example.com]}`."
            )
        if environment.networking is None and not self._report.errors:
            self._report.warn(line, without_rules(environment))
        return Definition(environment, line, self._report.problems)

    def _any_level(self, node: Mapping) -> Environment:
        kind, name = node.text("type"), node.text("name")
        if node.get("archived_at"):
            self._report.warn(node.key_lines["archived_at"], "This environment is archived.")
        if node.get("config"):
            return self._environment(node, name)
        if kind in _CONFIG_TYPES or node.has("networking", "packages"):
            return self._config(node, name, (*_CONFIG_TYPES, "environment"))
        if kind in _BLOCK_TYPES or (node.has(*FIELDS) and not name and kind != "environment"):
            return Environment(None, read_networking(node, self._report, self._addresses))
        return self._environment(node, name)

    def _environment(self, node: Mapping, name: str | None) -> Environment:
        self._check_type(node, ("environment",))
        _check_keys(node, self._report, expected=("config",))
        config = node.get("config")
        if isinstance(config, Mapping):
            return self._config(config, name, _CONFIG_TYPES)
        if config:
            self._report.error(config.line, "`config` must be a mapping that holds `networking`.")
        elif not self._report.errors and (doubt := _why_no_environment(node)):
            self._report.error(node.line, f"This is not an environment: {doubt}.")
        return Environment(name)

    def _config(self, node: Mapping, name: str | None, types: tuple[str, ...]) -> Environment:
        self._check_type(node, types)
        _check_keys(node, self._report, expected=("networking",))
        if node.text("type") == "self_hosted":
            for key in filter(node.get, ("networking", "packages")):
                self._report.error(
                    node.key_lines[key],
                    f"A `self_hosted` environment takes no `{key}`. "
                    "Keep the rules for your own proxy in a file of their own.",
                )
            return Environment(name, self_hosted=True)
        block = node.get("networking")
        networking = read_networking(block, self._report, self._addresses) if block else None
        return Environment(name, networking, has_packages=self._has_packages(node, networking))

    def _check_type(self, node: Mapping, types: tuple[str, ...]) -> None:
        kind = node.text("type")
        if kind in types or not node.get("type"):
            return
        if kind in _BLOCK_TYPES:
            fix = "is in the wrong place. It goes under `networking`."
        elif kind in _CONFIG_TYPES:
            fix = "is in the wrong place. It goes under `config`."
        elif "cloud" in types:
            fix = "is not known here. Write `cloud` or `self_hosted`."
        else:
            fix = "is not an environment's. Expected `environment`, or `limited` in a bare block."
        self._report.error(node.key_lines["type"], f"Type {quote(kind or '…')} {fix}")

    def _has_packages(self, config: Mapping, networking: Networking | None) -> bool:
        packages = config.get("packages")
        if packages is None:
            return False
        if not isinstance(packages, Mapping):
            self._report.error(
                packages.line, "`packages` must be a mapping, such as `{pip: [pandas]}`."
            )
            return False
        _check_keys(packages, self._report, expected=_PACKAGE_MANAGERS)
        wanted = False
        for manager in _PACKAGE_MANAGERS:
            names = packages.get(manager)
            if isinstance(names, Sequence):
                wanted = wanted or bool(names.items)
            elif names:
                self._report.error(names.line, f"`packages.{manager}` must be a list.")
        if wanted and networking and not networking.reaches_packages:
            self._report.error(
                config.key_lines["packages"],
                "`packages` needs `allow_package_managers: true` under limited networking, "
                "even if the registry is in `allowed_hosts`.",
            )
        return wanted


def _why_no_environment(node: Mapping) -> str | None:
    """Without a `config`, almost any file could pass for an unrestricted environment."""
    for key, resource in _OTHER_RESOURCES.items():
        if key in node.values:
            return f"`{key}` makes it {resource}"
    if not node.has("name", "type", "config"):
        return "it has no `name`, `config` or `networking`"
    return None


def _check_keys(node: Mapping, report: Report, expected: tuple[str, ...]) -> None:
    """Report keys that look like rules, but that would be ignored where they are."""
    is_complete = any(map(node.get, expected))
    for key, line in node.key_lines.items():
        value = node.get(key)
        if value is None or key in expected or key in ("type", "name"):
            continue
        if key in _HOMES:
            report.error(line, f"`{key}` is in the wrong place. It goes {_HOMES[key]}.")
        elif is_complete and value.is_aliased:
            continue  # it is here to be an anchor
        elif is_deny_list(key):
            report.warn(line, f"{quote(key)} is ignored. {NO_DENY_LIST}")
        elif meant := _misspelt(key, value, is_complete):
            place = "" if meant in expected else f", {_HOMES[meant]}"
            report.error(line, f"{quote(key)} is not a known key. Did you mean `{meant}`{place}?")


def _misspelt(key: str, value: Node, is_complete: bool) -> str | None:
    """Beside a real `networking`, a key such as `network_id` is more likely the API's own."""
    levels = ("config", "networking") if not is_complete or _holds_rules(value) else ()
    return closest(key, FIELDS, cutoff=0.85) or closest(key, levels, cutoff=0.75)


def _holds_rules(node: Node) -> bool:
    return isinstance(node, Mapping) and (node.text("type") in _BLOCK_TYPES or node.has(*_HOMES))
