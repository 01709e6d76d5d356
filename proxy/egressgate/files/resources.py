"""One file of any kind, as the resources that it defines."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from egressgate.files.agent_definition import AgentDefinition, define_agent
from egressgate.files.document import (
    SIGNS_OF_SECRETS,
    TERRAFORM,
    Mapping,
    Node,
    is_markdown,
    is_terraform,
    parse_documents,
)
from egressgate.files.environment import NO_ENVIRONMENT, define_environment, members
from egressgate.files.fields import Fields
from egressgate.files.kinds import (
    LISTS,
    Kind,
    could_be,
    is_event,
    is_foreign,
    is_surely,
    kind_by_keys,
    kind_by_path,
    named_kind,
    with_article,
)
from egressgate.files.problems import InvalidFile, Report, UnreadableFile
from egressgate.files.session import SessionDefinition, define_session
from egressgate.files.text import read_text
from egressgate.files.vault import Vault, read_vault
from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Environment

# A file that holds none of these words is not worth parsing, unless its path says so.
_OUR_WORDS = re.compile(
    r"networking|allowed_hosts|self_hosted|cloud|limited|unrestricted|environment_id|agent|model"
    r"|mcp_servers|secret_name"
)
_OUR_KEYS = re.compile(r"(?m)^\s*(?:tools|networking|mcp_servers|environment_id):")
# With one of these, a file that does not parse is still ours, unless it holds a session's events.
_SURE_SIGNS = re.compile(r"""\btype["']?: *["']?(?:agent_toolset_[0-9]|mcp_toolset\b|limited\b)""")
_EVENTS = re.compile(r'"type": *"(?:user|agent|session)\.')
_APPLIED = ("environment", "agent", "deployment")


@dataclass(eq=False)
class Resource:
    kind: Kind
    definition: Environment | AgentDefinition | SessionDefinition | Vault
    report: Report
    """Its own problems, as opposed to those of its file's syntax."""
    line: int | None = None
    name: str | None = None
    id: str | None = None


@dataclass(eq=False)
class ResourceFile:
    path: Path
    report: Report
    resources: list[Resource] = field(default_factory=list)
    is_unreadable: bool = False

    @property
    def reports(self) -> list[Report]:
        return [self.report, *(resource.report for resource in self.resources)]


def read_resources(path: Path, locked: Kind | None, default: Kind | None) -> ResourceFile:
    """Read a file without raising. `locked` is its kind according to a lock file.

    With no `default` kind, the file was merely found in a folder. Unless something marks it as
    ours, it then has no resources and no errors.
    """
    file = ResourceFile(path, Report(str(path)))
    hint = kind_by_path(path) or locked
    text = ""
    try:
        if is_terraform(path):
            raise file.report.fatal(None, TERRAFORM)
        text = read_text(path, file.report)
        _Reader(file, text, hint, default).read()
    except InvalidFile as invalid:
        file.is_unreadable = isinstance(invalid, UnreadableFile)
        is_ours = _SURE_SIGNS.search(text) and not _EVENTS.search(text)
        if default is None and hint in (None, "other") and not is_ours:
            file = ResourceFile(path, Report(str(path)))
            file.report.note(invalid.problems[0].line, "Skipped, as it cannot be read or parsed.")
    return file


def _members(root: Node, report: Report) -> list[tuple[str, Node]]:
    """An agent with a misplaced `agents` is no list of them."""
    is_one = isinstance(root, Mapping) and kind_by_keys(root) in ("agent", "session", "deployment")
    return [("", root)] if is_one else members(root, report, tuple(LISTS))


class _Reader:
    def __init__(self, file: ResourceFile, text: str, hint: Kind | None, default: Kind | None):
        self._file = file
        self._text = text
        self._hint = hint
        self._default = default
        self._has_secrets = bool(SIGNS_OF_SECRETS.search(text))

    def read(self) -> None:
        if self._default is None and not self._is_worth_parsing():
            return
        file, syntax = self._file, Report(self._file.report.file)
        try:
            roots = parse_documents(self._text, syntax, is_markdown=is_markdown(file.path))
        except InvalidFile:
            roots = []
        if syntax.errors and (self._hint == "vault" or self._has_secrets):
            self._read_vault()  # the parser's messages quote the file, and this reader's do not
            self._file.report.raise_errors()
            return
        if syntax.errors and not roots:
            file.report.extend(syntax.problems)
            raise InvalidFile(syntax.errors)
        nodes = [x for root in roots for x in _members(root, syntax)]
        if any(is_event(node) for _, node in nodes):
            if self._default:
                file.report.note(None, "Skipped: a session's events go to `audit --events`.")
            return
        kinds = [self._kind(node, LISTS.get(key) or self._hint) for key, node in nodes]
        if "vault" in kinds:
            self._read_vault()
            return
        for (_, node), kind in zip(nodes, kinds, strict=True):
            if kind != "other":
                self._define(node, kind, file.path.stem if len(nodes) == 1 else None)
        if file.resources or self._default:
            file.report.extend(syntax.problems)
        if self._default and not nodes:
            wanted = self._hint or self._default
            empty = NO_ENVIRONMENT if wanted == "environment" else "The file defines nothing."
            file.report.error(None, empty)
        elif self._default and not file.resources:
            file.report.note(None, "Skipped, as nothing in it concerns the network.")

    def _is_worth_parsing(self) -> bool:
        if is_markdown(self._file.path) and not self._text.lstrip().startswith("---"):
            if self._hint and re.search(r"(?m)^---", self._text) and _OUR_KEYS.search(self._text):
                self._file.report.note(1, "Skipped, as it does not begin with a `---` line.")
            return False  # a README, or AGENTS.md
        if re.search(r"(?m)^apiVersion:", self._text):
            return False  # Helm's templates would not even parse
        return self._hint not in (None, "other") or bool(_OUR_WORDS.search(self._text))

    def _kind(self, node: Node, hint: Kind | None) -> Kind:
        if not isinstance(node, Mapping):
            return (hint or self._default) if self._default else "other"
        by_keys = kind_by_keys(node)
        if by_keys == "vault" and not (self._has_secrets or (self._default and not hint)):
            by_keys = None
        kind = named_kind(node.text("type"))
        if kind is None:
            if not (self._default or self._is_ours(node, hint, by_keys)):
                return "other"
            kind = self._settle(node, hint, by_keys)
        if kind == "vault" and kind_by_keys(node) != "vault" and not self._has_secrets:
            return "other"  # a vault as the API has it, whose credentials are kept elsewhere
        return kind

    def _is_ours(self, node: Mapping, hint: Kind | None, by_keys: Kind | None) -> bool:
        """For a file that was found in a folder, and has no `type` of ours."""
        if is_foreign(node) or hint == "other":
            return False
        if hint is None:
            return by_keys is not None and is_surely(by_keys, node)
        if hint == "vault" or could_be(hint, node):
            return True
        self._file.report.note(
            node.line, f"Skipped, as it has none of {with_article(hint)}'s keys."
        )
        return False

    def _settle(self, node: Mapping, hint: Kind | None, by_keys: Kind | None) -> Kind:
        """Checking a file as what it plainly is not would pass over all its rules."""
        if not hint:
            return by_keys or self._unmarked(node)
        if not by_keys or {hint, by_keys} <= {"session", "deployment"}:
            return hint
        if hint == by_keys or not is_surely(by_keys, node):
            return hint
        if hint in _APPLIED and by_keys in _APPLIED:
            self._file.report.warn(
                node.line,
                f"This is checked as {with_article(by_keys)}, but by its place or name `ant apply` "
                f"would take it for {with_article(hint)}. Add `type: {by_keys}`.",
            )
        return by_keys

    def _unmarked(self, node: Mapping) -> Kind:
        """Any mapping would pass for an agent with no tools, or for an unrestricted environment."""
        if node.has("tools") and not node.has("config"):
            return "agent"
        if self._default == "agent" and not could_be("agent", node):
            return "other"
        return self._default or "other"

    def _define(self, node: Node, kind: Kind, default_name: str | None) -> None:
        report = Report(self._file.report.file)
        definition: Environment | AgentDefinition | SessionDefinition
        if kind == "environment":
            definition, _, problems = define_environment(node, report.file, AddressRules())
            report.extend(problems)
        elif not (fields := Fields.of(node, with_article(kind), report)):
            self._file.report.extend(report.problems)
            return
        elif kind == "session" or kind == "deployment":
            definition = define_session(fields, kind)
        else:
            definition = define_agent(fields, default_name)
        resource = Resource(kind, definition, report, node.line)
        if isinstance(node, Mapping):
            resource.name, resource.id = node.text("name") or node.text("title"), node.text("id")
        self._file.resources.append(resource)

    def _read_vault(self) -> None:
        vault = read_vault(self._file.path, self._file.report, with_secrets=False)
        self._file.resources.append(Resource("vault", vault, Report(vault.file)))
