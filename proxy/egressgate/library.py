"""The names of `import egressgate`, which loads this module when one is first used."""

from os import PathLike
from pathlib import Path

from egressgate.files.policy import load_policy
from egressgate.files.problems import InvalidFile, Problem
from egressgate.rules.host import InvalidHost
from egressgate.rules.policy import Policy, Verdict
from egressgate.settings import Settings

__all__ = ["InvalidFile", "InvalidHost", "Policy", "Problem", "Verdict", "load"]


def load(
    path: str | PathLike[str],
    *,
    environment: str | None = None,
    blocklist: str | PathLike[str] | None = None,
    package_hosts: str | PathLike[str] | None = None,
) -> Policy:
    """Read an environment file. The keywords are the proxy's options of the same names.

    Raises `InvalidFile` if a file has errors, or if the environment has no `networking` block.
    """
    settings = Settings(
        config=Path(path),
        environment=environment,
        blocklist=None if blocklist is None else Path(blocklist),
        package_hosts=None if package_hosts is None else Path(package_hosts),
    )
    policy, _ = load_policy(settings)
    return policy
