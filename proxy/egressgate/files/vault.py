"""A vault file: `credentials`, a list of the API's credential objects.

A secret may be anywhere in a file that is mistyped, so no message here quotes the file.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from egressgate.files.document import Mapping, Node, Scalar, Sequence, read_documents
from egressgate.files.networking import closest, read_boolean
from egressgate.files.problems import Report
from egressgate.files.text import read_text
from egressgate.rules.host import Host
from egressgate.rules.pattern import InvalidPattern, Pattern, base_of, parse_pattern
from egressgate.rules.policy import Policy
from egressgate.rules.vault import PLACEHOLDER_PREFIX, Credential

MAX_CREDENTIALS = 20  # for one environment
MAX_HOSTS = 16
MAX_SECRET_BYTES = 16 * 1024
_SHORT_SECRET_BYTES = 8

_SOURCES = ("secret_value", "secret_value_env", "secret_value_file")
_AUTH_KEYS = ("type", "secret_name", "networking", "injection_location", *_SOURCES)
_API_KEYS = ("id", "type", "vault_id", "created_at", "updated_at", "archived_at")
_CREDENTIAL_KEYS = ("auth", "environment", "display_name", "metadata", *_API_KEYS)
_MCP_TYPES = ("mcp_oauth", "static_bearer")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,254}")


@dataclass
class Vault:
    file: str
    lines: dict[Credential, int] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    """Those that secrets come from."""
    files: list[Path] = field(default_factory=list)
    """Likewise."""

    @property
    def credentials(self) -> tuple[Credential, ...]:
        return tuple(self.lines)

    def warn_of_unreachable_hosts(self, policy: Policy, report: Report) -> None:
        for credential, line in self.lines.items():
            if not credential.serves(policy.environment):
                continue
            for pattern in credential.hosts or ():
                if not _reaches(policy, pattern):
                    report.warn(
                        line,
                        f"{credential.name} is for {pattern}, which the environment forbids. The "
                        "API reports `credential_host_unreachable_error`. Add it to the "
                        "environment's `allowed_hosts`.",
                    )


def read_vault(
    path: Path, report: Report, *, with_secrets: bool, into: Vault | None = None
) -> Vault:
    """Errors go to the report, and are not always raised.

    Without `with_secrets`, no variable or other file is read, and every secret is left empty.
    `into` is filled even if the reading fails, which tells a caller the files to watch.
    """
    vault = into or Vault(report.file)
    documents = read_documents(path, report, has_secrets=True)
    reader = _Reader(path, report, vault, with_secrets)
    for item in _items(documents, report):
        reader.add(item)
    _check_together(vault, report)
    return vault


def _items(documents: list[Node], report: Report) -> list[Node]:
    top = documents[0] if len(documents) == 1 else None
    items = top.get("credentials") if isinstance(top, Mapping) else None
    if isinstance(items, Sequence):
        return items.items
    report.error(
        top.line if top else None, "A vault file is one document with a list under `credentials`."
    )
    return []


def _check_together(vault: Vault, report: Report) -> None:
    scopes: dict[str, set[str | None]] = {}
    counts = Counter[str | None]()
    shared = sum(x.environment is None for x in vault.lines)
    for credential, line in vault.lines.items():
        scope, taken = credential.environment, scopes.setdefault(credential.name, set())
        if taken and (scope is None or {scope, None} & taken):
            report.error(line, f"Two credentials are named {credential.name}. Rename one.")
        taken.add(scope)
        counts[scope] += 1
        if counts[scope] + (shared if scope else 0) > MAX_CREDENTIALS:
            report.error(line, f"An environment can have at most {MAX_CREDENTIALS} credentials.")


def _reaches(policy: Policy, pattern: Pattern) -> bool:
    """Whether any host that the pattern covers is allowed."""
    base = base_of(pattern)
    if not pattern.startswith("*"):
        return policy.judge(base).allowed
    networking = policy.networking
    entries = networking.allowed_hosts + policy.package_hosts * networking.allow_package_managers
    return policy.judge(Host(f"any.{base}")).allowed or any(
        entry.endswith(f".{base}") for entry in entries
    )


class _Reader:
    def __init__(self, path: Path, report: Report, vault: Vault, with_secrets: bool) -> None:
        self._folder = path.parent
        self._report = report
        self._vault = vault
        self._with_secrets = with_secrets

    def add(self, item: Node) -> None:
        auth = item.get("auth") if isinstance(item, Mapping) else None
        if not (isinstance(item, Mapping) and isinstance(auth, Mapping)):
            self._report.error(item.line, "A credential is a mapping that holds `auth`.")
            return
        self._check_keys(item, "A credential", _CREDENTIAL_KEYS)
        if auth.text("type") in _MCP_TYPES or item.get("archived_at"):
            self._report.warn(item.line, "Skipped: this credential is archived, or is for MCP.")
            return
        if auth.text("type") != "environment_variable":
            self._report.error(auth.line, "`auth` needs `type: environment_variable`.")
        self._check_keys(auth, "`auth`", _AUTH_KEYS)
        if "environment" in item.values and not item.text("environment"):
            self._report.error(item.key_lines["environment"], "`environment` must be one name.")
        name = auth.text("secret_name") or ""
        if not _VARIABLE.fullmatch(name):
            self._report.error(
                auth.key_lines.get("secret_name", auth.line),
                "`secret_name` must be the name of a variable, such as API_TOKEN.",
            )
            name = f"The credential on line {item.line}"
        in_header, in_body = self._locations(auth)
        credential = Credential(
            name,
            self._hosts(auth),
            in_header,
            in_body,
            item.text("environment"),
            self._secret(auth),
        )
        if credential in self._vault.lines:
            self._report.error(item.line, f"Two credentials are named {name}. Remove one.")
        self._vault.lines[credential] = item.line
        self._advise(credential, item.line)

    def _advise(self, credential: Credential, line: int) -> None:
        if credential.in_header and not credential.fits_a_header:
            self._report.warn(
                line,
                f"{credential.name} holds a line break or a control character, so its placeholder "
                "is not swapped in headers.",
            )
        if credential.secret.startswith(PLACEHOLDER_PREFIX.encode()):
            self._report.warn(
                line,
                f"The secret of {credential.name} is itself a placeholder. Was this started in a "
                "shell that `egressgate env` has set up?",
            )
        if 0 < len(credential.secret) < _SHORT_SECRET_BYTES:
            self._report.warn(
                line,
                f"{credential.name} is so short that replies may hold it by chance. Each time, "
                "it is replaced with the placeholder.",
            )

    def _check_keys(self, node: Mapping, what: str, known: tuple[str, ...]) -> None:
        for key in node.values.keys() - known:
            meant = closest(key, known, cutoff=0.6)
            fix = f"Did you mean `{meant}`?" if meant else f"It takes `{'`, `'.join(known)}`."
            self._report.error(node.key_lines[key], f"{what} has no such key. {fix}")

    def _locations(self, auth: Mapping) -> tuple[bool, bool]:
        if "injection_location" not in auth.values:
            return True, True
        node, line = auth.get("injection_location"), auth.key_lines["injection_location"]
        header = body = False
        if isinstance(node, Mapping):
            self._check_keys(node, "`injection_location`", ("header", "body"))
            header, body = (read_boolean(node, x, self._report) for x in ("header", "body"))
        if not (header or body):
            self._report.error(
                line, "`injection_location` needs `header: true` or `body: true`. Omit it for both."
            )
        return header, body

    def _hosts(self, auth: Mapping) -> tuple[Pattern, ...] | None:
        block = auth.get("networking")
        if not (isinstance(block, Mapping) and block.text("type") in ("limited", "unrestricted")):
            self._report.error(
                auth.key_lines.get("networking", auth.line),
                "A credential needs `networking: {type: limited, allowed_hosts: "
                "[api.example.com]}`, or `networking: {type: unrestricted}`.",
            )
            return ()
        if block.text("type") == "unrestricted":
            self._check_keys(block, "Unrestricted `networking`", ("type",))
            return None
        self._check_keys(block, "A credential's `networking`", ("type", "allowed_hosts"))
        entries = block.get("allowed_hosts")
        if not isinstance(entries, Sequence) or len(entries.items) > MAX_HOSTS:
            self._report.error(
                block.key_lines.get("allowed_hosts", block.line),
                f"`allowed_hosts` must be a list of at most {MAX_HOSTS} hosts.",
            )
            return ()
        if not entries.items:
            self._report.warn(entries.line, "The list is empty, so this secret is never sent.")
        return tuple(filter(None, map(self._pattern, entries.items)))

    def _pattern(self, entry: Node) -> Pattern | None:
        try:
            pattern = parse_pattern(entry.text if isinstance(entry, Scalar) else "")
            if ":" in pattern:
                raise InvalidPattern("is an IPv6 address, which a credential cannot list.")
        except InvalidPattern as error:
            self._report.error(entry.line, f"This `allowed_hosts` entry {error}")
            return None
        return pattern

    def _secret(self, auth: Mapping) -> bytes:
        given = [key for key in _SOURCES if auth.get(key)]
        if len(given) != 1 or not (text := auth.text(given[0])):
            self._report.error(
                auth.line, f"Give text for exactly one of `{'`, `'.join(_SOURCES)}`."
            )
            return b""
        key, line = given[0], auth.key_lines[given[0]]
        if key != "secret_value" and not text.isprintable():
            self._report.error(line, f"`{key}` holds a character that cannot be printed.")
            return b""
        if key == "secret_value_env":
            self._vault.variables.append(text)
        elif key == "secret_value_file":
            self._vault.files.append(self._folder / os.path.expanduser(text))  # noqa: PTH111
        if not self._with_secrets:
            return b""
        try:
            secret = os.fsencode(self._fetch(key, text))
        except ValueError:
            secret = b""
        if not secret:
            self._report.error(line, f"What `{key}` names is missing, unreadable or empty.")
        elif len(secret) > MAX_SECRET_BYTES:
            self._report.error(line, f"The secret is larger than {MAX_SECRET_BYTES >> 10} KiB.")
        return secret

    def _fetch(self, key: str, text: str) -> str:
        if key == "secret_value_env":
            return os.environ.get(text, "")
        if key == "secret_value_file":  # editors and `echo` end a file with a line break
            return read_text(self._vault.files[-1], Report(key)).rstrip()
        return text
