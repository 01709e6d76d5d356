"""All that a sandbox needs from a proxy with these settings, which need not be running."""

from collections.abc import Mapping
from pathlib import Path, PurePath

from egressgate.files.authority import open_authority
from egressgate.files.problems import Report
from egressgate.files.vault import Vault, read_vault
from egressgate.sandbox.trust_folder import check_apart, default_folder, write_trust
from egressgate.sandbox.variables import sandbox_variables, with_java_options, with_placeholders
from egressgate.settings import CannotRun, Settings


def set_up(
    settings: Settings,
    proxy: str,
    present: Mapping[str, str],
    out: Path | None,
    mounted_at: PurePath | None,
) -> dict[str, str]:
    """Write the trust files, and return the variables to lay over those that are `present`."""
    if settings.inspect is False:
        if settings.vault:
            raise CannotRun("Placeholders are swapped inside TLS. Drop --no-inspect or --vault.")
        return with_java_options(sandbox_variables(proxy, None, present), present)

    vault = _read_names(settings)
    if out:
        check_apart(out, settings, vault.files)  # before a new key can be put there
    authority = open_authority(settings.ca_folder)
    ca = authority.chain[-1]
    folder = write_trust(ca, settings.upstream_ca, out or default_folder(ca), mounted_at)
    credentials = (x for x in vault.credentials if x.serves(settings.environment))
    variables = with_java_options(sandbox_variables(proxy, folder, present), present)
    return with_placeholders(variables, credentials, authority.placeholder_key)


def _read_names(settings: Settings) -> Vault:
    if settings.vault is None:
        return Vault("")
    report = Report(str(settings.vault))
    vault = read_vault(settings.vault, report, with_secrets=False)
    report.raise_errors()
    if settings.environment is None and any(x.environment for x in vault.credentials):
        raise CannotRun("The vault's credentials belong to environments. Give --environment NAME.")
    return vault
