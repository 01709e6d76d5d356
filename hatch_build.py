"""Build step: turn package_hosts.in into the plain list that the installed package reads."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packageurl.contrib.purl2url import get_download_url
from pip._internal.models.index import PyPI

SHA256 = "a1e12804a8fa10e9dbc0333622355ba764308362db34188c4b6aaf60f29910c2"


class PackageHosts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        template = Path(self.root, "package_hosts.in").read_text()
        lines = template.format(
            npm_registry=urlsplit(get_download_url("pkg:npm/a@1")).netloc,
            python_index=PyPI.netloc,
            python_files=PyPI.file_storage_domain,
        ).splitlines()
        hosts = "".join(f"{line}\n" for line in sorted(lines) if line and line[0] != "#")
        if (digest := hashlib.sha256(hosts.encode()).hexdigest()) != SHA256:
            raise ValueError(f"The package-manager list has changed: its SHA-256 is now {digest}.")
        Path(self.root, "proxy/egressgate/files/package_hosts.txt").write_text(hosts)
