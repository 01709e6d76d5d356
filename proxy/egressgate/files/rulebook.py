"""All that a running proxy reads from files, and reads again when they change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from egressgate.files.folder import EnvironmentFolder
from egressgate.files.policy import (
    address_rules,
    load_policy,
    option_warnings,
    policy_for,
    shared_policy,
)
from egressgate.files.problems import InvalidFile, Problem, Report, quote
from egressgate.files.token_keys import read_token_keys
from egressgate.files.vault import Vault, read_vault
from egressgate.rules.host import DEFAULT_PORTS, Host
from egressgate.rules.pattern import PatternSet
from egressgate.rules.policy import Policy
from egressgate.rules.vault import Credential
from egressgate.settings import CannotRun, Settings


@dataclass(frozen=True)
class Rulebook:
    policies: dict[str | None, Policy]
    """In a fleet, by the environment's name. Otherwise there is one, under None."""
    token_keys: tuple[bytes, ...] = field(default=(), repr=False)


class Reading(NamedTuple):
    rulebook: Rulebook
    warnings: list[Problem]
    errors: list[Problem]
    """Those of single files in a folder, whose last good rules are in the rulebook."""


class RulebookFiles:
    def __init__(self, settings: Settings) -> None:
        self.vault = Vault(str(settings.vault))
        self._settings = settings
        self._named = [
            settings.blocklist,
            settings.package_hosts,
            settings.vault,
            settings.token_key,
        ]
        _require_one_environment_a_range(settings)
        self._previous: Policy | None = None
        self._folder: EnvironmentFolder | None = None
        if settings.config and (settings.is_fleet or settings.config.is_dir()):
            others = set(filter(None, (*self._named, settings.log)))
            self._folder = EnvironmentFolder(settings.config, address_rules(settings), others)
        elif settings.is_fleet:
            raise CannotRun("Tokens and ranges name environments. Give --config FOLDER too.")
        else:
            self._named.append(settings.config)

    @property
    def has_unread(self) -> bool:
        """Whether a file in the folder could not be opened."""
        return self._folder is not None and self._folder.has_unread

    def shared_paths(self) -> list[str]:
        """The files that every policy depends on."""
        return [str(path) for path in (*self._named, *self.vault.files) if path]

    def paths(self) -> list[str]:
        return self.shared_paths() + (self._folder.paths() if self._folder else [])

    def read(self, is_settled: Callable[[str], bool]) -> Reading:
        """Raises `InvalidFile` or `CannotRun`."""
        settings, errors = self._settings, list[Problem]()
        policies: dict[str | None, Policy]
        if self._folder:
            policies, warnings, errors = self._read_folder(self._folder, is_settled)
        else:
            policy, warnings = load_policy(settings, previous=self._previous)
            policies = {None: policy}
        if settings.vault:
            report = Report(str(settings.vault))
            self.vault = Vault(report.file)
            read_vault(settings.vault, report, with_secrets=True, into=self.vault)
            policies = self._with_credentials(policies, report)
            report.raise_errors()
            warnings += report.problems
        keys = read_token_keys(settings.token_key) if settings.token_key else ()
        self._previous = next(iter(policies.values()), self._previous)
        return Reading(Rulebook(policies, keys), warnings, errors)

    def _read_folder(
        self, folder: EnvironmentFolder, is_settled: Callable[[str], bool]
    ) -> tuple[dict[str | None, Policy], list[Problem], list[Problem]]:
        settings = self._settings
        found, errors = folder.read(is_settled)
        found = {name: x for name, x in found.items() if settings.environment in (None, name)}
        if self._previous is None and errors:
            raise InvalidFile(errors)
        if not found and (self._previous is None or not settings.is_fleet):
            named = f" named {quote(settings.environment)}" if settings.environment else ""
            raise CannotRun(f"{settings.config} holds no environment{named}.")
        if len(found) > 1 and not settings.is_fleet:
            raise CannotRun(
                f"{settings.config} holds {len(found):,} environments. Pick one with "
                "--environment, or tell sandboxes apart with --token-key or --sandbox-range."
            )
        shared = shared_policy(settings, self._previous)
        policies: dict[str | None, Policy] = {
            name if settings.is_fleet else None: policy_for(settings, shared, x.environment, name)
            for name, x in found.items()
        }
        warnings = [problem for x in found.values() for problem in x.problems]
        warnings += option_warnings(settings, list(policies.values())) if policies else []
        for network, name in settings.sandbox_range:
            if name not in found:
                message = f"{network} is refused until an environment is named {quote(name)}."
                warnings.append(Problem("--sandbox-range", None, "warning", message))
        return policies, warnings, errors

    def _with_credentials(
        self, policies: dict[str | None, Policy], report: Report
    ) -> dict[str | None, Policy]:
        names = {policy.environment for policy in policies.values()}
        vaults = {name: Vault(report.file) for name in names}
        for credential, line in self.vault.lines.items():
            if credential.environment is None and self._settings.is_fleet:
                report.error(
                    line,
                    f"Say whose sandboxes may use {credential.name}: put `environment: NAME` "
                    "beside its `auth`.",
                )
            elif credential.environment and credential.environment not in names:
                report.warn(line, f"{credential.name} is unused: its environment is not loaded.")
            else:
                for name in [credential.environment] if credential.environment else names:
                    vaults[name].lines[credential] = line
            for where, option in self._relayed(credential):
                report.warn(line, f"{credential.name} is never sent to {where}: see {option}.")
        for policy in policies.values():
            vaults[policy.environment].warn_of_unreachable_hosts(policy, report)
        return {
            key: replace(x, credentials=vaults[x.environment].credentials)
            for key, x in policies.items()
        }

    def _relayed(self, credential: Credential) -> Iterator[tuple[str, str]]:
        """Those of its hosts whose HTTPS is not opened, each with the option that says so."""
        unopened = PatternSet(self._settings.no_inspect_host)
        for pattern in credential.hosts or ():
            if unopened.match(Host(pattern.replace("*", "_any"))):
                yield pattern, "--no-inspect-host"
        for host, port in self._settings.allow_tcp:
            if port == DEFAULT_PORTS["https"] and credential.hosts and credential.covers(host):
                yield f"{host}:{port}", "--allow-tcp"


def _require_one_environment_a_range(settings: Settings) -> None:
    names = dict(settings.sandbox_range)
    for network, name in settings.sandbox_range:
        if name != names[network]:
            both = f"{quote(name)} and {quote(names[network])}"
            raise CannotRun(f"--sandbox-range gives {network} both {both}. Keep one.")
