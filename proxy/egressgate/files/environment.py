"""Environments in the shapes that people keep: requests, responses, lists and fragments."""

from collections.abc import Iterator
from pathlib import Path

from egressgate.files.document import Mapping, Node, Sequence, read_documents
from egressgate.files.networking import FIELDS, closest, read_networking
from egressgate.files.problems import Report, quote
from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Environment, Networking

_CONFIG_TYPES = ("cloud", "self_hosted")
_BLOCK_TYPES = ("limited", "unrestricted", "package_managers_and_custom", "allowlist")
_PACKAGE_MANAGERS = ("apt", "cargo", "gem", "go", "npm", "pip")

NO_NETWORKING = (
    "There is no `networking` block, so the API would make this environment unrestricted."
)
SELF_HOSTED = "A self-hosted environment has no `networking`: the API limits nothing."


def read_environments(path: Path, report: Report, addresses: AddressRules) -> list[Environment]:
    """Every environment in the file. Errors go to the report, and are not always raised."""
    documents = read_documents(path, report)
    reader = _Reader(report, addresses)
    environments = [reader.environment(x) for document in documents for x in _unwrap(document)]
    if not environments:
        report.error(None, "The file holds no environment. The least is `type: limited`.")
    return environments


def _unwrap(document: Node) -> Iterator[Node]:
    if isinstance(document, Mapping) and not {"config", "networking", "type"} & set(
        document.values
    ):
        document = document.get("data") or document.get("environments") or document
    yield from document.items if isinstance(document, Sequence) else [document]


class _Reader:
    def __init__(self, report: Report, addresses: AddressRules) -> None:
        self._report = report
        self._addresses = addresses

    def environment(self, node: Node) -> Environment:
        if not isinstance(node, Mapping):
            raise self._report.fatal(
                node.line,
                "Expected a mapping, such as `{type: limited, allowed_hosts: [example.com]}`.",
            )
        kind, name = node.text("type"), node.text("name")
        if node.get("archived_at"):
            self._report.warn(node.key_lines["archived_at"], "This environment is archived.")

        if config := node.get("config"):
            self._reject_strays(node, ("networking", *FIELDS), missing=None)
            return self._config(config, name)
        if kind in _CONFIG_TYPES or node.get("networking"):
            return self._config(node, name, is_top=True)
        if kind in _BLOCK_TYPES or any(key in node.values for key in FIELDS):
            return Environment(None, read_networking(node, self._report, self._addresses))

        if kind not in (None, "environment") or "model" in node.values:
            what = f"has type {quote(kind)}" if kind else "is an agent"
            self._report.error(
                node.key_lines.get("type", node.line),
                f"This {what}. Expected an environment, or a block with `type: limited`.",
            )
            return Environment(name)
        self._reject_strays(node, (), missing="config")
        if not {"name", "type", "config", "networking", "packages"} & set(node.values):
            self._report.error(
                node.line, "This is not an environment: it has no `name`, `config` or `networking`."
            )
        return self._config(node, name, is_top=True)

    def _config(self, node: Node, name: str | None, *, is_top: bool = False) -> Environment:
        if not isinstance(node, Mapping):
            self._report.error(node.line, "`config` must be a mapping that holds `networking`.")
            return Environment(name)
        kind, block = node.text("type"), node.get("networking")
        if (
            node.get("type")
            and kind not in _CONFIG_TYPES
            and not (is_top and kind == "environment")
        ):
            self._report.error(
                node.key_lines["type"],
                "This `type` must be `cloud` or `self_hosted`. "
                "`limited` and `unrestricted` go under `networking`.",
            )
        self._reject_strays(node, FIELDS, missing=None if block else "networking")

        if kind == "self_hosted":
            for key in filter(node.get, ("networking", "packages")):
                self._report.error(
                    node.key_lines[key],
                    f"A `self_hosted` environment takes no `{key}`. "
                    "Keep the rules for your own proxy in a file of their own.",
                )
            self._report.warn(node.key_lines["type"], SELF_HOSTED)
            return Environment(name, self_hosted=True)
        if block is None:
            self._report.warn(node.line, NO_NETWORKING)
            return Environment(name)
        networking = read_networking(block, self._report, self._addresses)
        self._check_packages(node, networking)
        return Environment(name, networking)

    def _reject_strays(
        self, node: Mapping, misplaced: tuple[str, ...], missing: str | None
    ) -> None:
        """Unknown keys are tolerated here, unless they look like rules that would be ignored."""
        for key in node.values:
            if key in misplaced and node.get(key):
                parent = "config" if key == "networking" else "networking"
                fix = f"`{key}` is in the wrong place. Indent it under `{parent}`."
                self._report.error(node.key_lines[key], fix)
            elif missing and key != missing and closest(key, [missing], cutoff=0.75):
                fix = f"{quote(key)} is not a known key. Did you mean `{missing}`?"
                self._report.error(node.key_lines[key], fix)

    def _check_packages(self, config: Mapping, networking: Networking) -> None:
        packages = config.get("packages")
        if packages is None:
            return
        if not isinstance(packages, Mapping):
            self._report.error(
                packages.line, "`packages` must be a mapping, such as `{pip: [pandas]}`."
            )
            return
        wanted = False
        for manager in _PACKAGE_MANAGERS:
            names = packages.get(manager)
            if isinstance(names, Sequence):
                wanted = wanted or bool(names.items)
            elif names:
                self._report.error(names.line, f"`packages.{manager}` must be a list.")
        if wanted and networking.type == "limited" and not networking.allow_package_managers:
            self._report.error(
                config.key_lines["packages"],
                "`packages` needs `allow_package_managers: true` under limited networking, "
                "even if the registry is in `allowed_hosts`.",
            )
