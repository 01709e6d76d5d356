"""All that a sandbox needs from a proxy with these settings, which need not be running."""

from collections.abc import Mapping
from pathlib import Path, PurePath

from egressgate.files.authority import open_authority
from egressgate.files.problems import Problem, Report, quote
from egressgate.files.vault import Vault, read_vault
from egressgate.sandbox.trust_folder import check_apart, write_trust
from egressgate.sandbox.variables import sandbox_variables, with_java_options, with_placeholders
from egressgate.settings import CannotRun, Settings
from egressgate.words import some


def set_up(
    settings: Settings,
    proxy: str,
    present: Mapping[str, str],
    out: Path | None,
    mounted_at: PurePath | None,
) -> tuple[dict[str, str], list[Problem]]:
    """Write the trust files. Returns the variables to lay over those `present`, and warnings."""
    if settings.inspect is False:
        if settings.vault:
            raise CannotRun("Placeholders are swapped inside TLS. Drop --no-inspect or --vault.")
        return with_java_options(sandbox_variables(proxy, None, present), present), []

    vault, warnings = _read_names(settings)
    if out:
        check_apart(out, settings, vault.files)  # before a new key can be put there
    authority = open_authority(settings.ca_folder)
    ca = authority.chain[-1]
    folder = write_trust(ca, settings.upstream_ca, out, mounted_at)
    credentials = (x for x in vault.credentials if x.serves(settings.environment))
    variables = with_java_options(sandbox_variables(proxy, folder, present), present)
    return with_placeholders(variables, credentials, authority.placeholder_key), warnings


def _read_names(settings: Settings) -> tuple[Vault, list[Problem]]:
    if settings.vault is None:
        return Vault(""), []
    report = Report(str(settings.vault))
    vault = read_vault(settings.vault, report, with_secrets=False)
    report.raise_errors()
    names = dict.fromkeys(x.environment for x in vault.credentials if x.environment)
    if not names or settings.environment in names:
        return vault, []
    if settings.environment is None:
        raise CannotRun("The vault's credentials belong to environments. Give --environment NAME.")
    known = some([quote(x) for x in names], 20)
    message = f"No credential belongs to {quote(settings.environment)}. The vault names {known}."
    return vault, [Problem(report.file, None, "warning", message)]
