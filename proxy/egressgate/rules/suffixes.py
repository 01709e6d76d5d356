"""Where one owner's names end and another's begin, by the Public Suffix List."""

from functools import cache, lru_cache
from typing import Any, cast

from egressgate.rules.host import Host, is_address

# Domains whose customers get subdomains, but that are not public suffixes themselves.
_SHARED_HOSTING = frozenset(
    {
        "aliyuncs.com",
        "amazonaws.com",
        "azure.com",
        "backblazeb2.com",
        "core.windows.net",
        "digitaloceanspaces.com",
        "githubusercontent.com",
        "googleusercontent.com",
        "r2.cloudflarestorage.com",
        "sharepoint.com",
        "storage.googleapis.com",
        "wasabisys.com",
        "windows.net",
    }
)


@cache
def _suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList  # most commands never need it

    # Turning the list into Punycode would take most of its time to load, so we ask in Unicode.
    return PublicSuffixList(accept_unknown=False, accept_encoded_idn=False)


@cache
def _above_shared() -> frozenset[str]:
    # The library has no public way to list its rules.
    names = [name.split(".") for name in (*_suffix_list()._publicsuffix, *_SHARED_HOSTING)]
    return frozenset(".".join(labels[n:]) for labels in names for n in range(1, len(labels)))


def _to_unicode(label: str) -> str:
    try:
        return label[4:].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label


def _public_suffix(name: str) -> str | None:
    if "xn--" not in name:
        return cast("str | None", _suffix_list().publicsuffix(name))
    labels = name.split(".")
    suffix: str | None = _suffix_list().publicsuffix(".".join(map(_to_unicode, labels)))
    return suffix and ".".join(labels[-1 - suffix.count(".") :])


def is_shared(domain: str) -> bool:
    """Whether anyone can get a name below this domain."""
    # Asking about a subdomain also finds rules such as `*.compute.amazonaws.com`.
    return domain in _SHARED_HOSTING or _public_suffix(f"x.{domain}") in (domain, f"x.{domain}")


def holds_shared(domain: str) -> bool:
    """Whether a wildcard here would cover names that anyone can get, at any depth."""
    return is_shared(domain) or ".".join(map(_to_unicode, domain.split("."))) in _above_shared()


@lru_cache(maxsize=1024)
def registrable_domain(host: Host) -> str:
    """`example.co.uk` for `a.b.example.co.uk`. An address or a bare suffix stands for itself."""
    if is_address(host):
        return host
    dots = (_public_suffix(host) or "").count(".")
    return ".".join(host.split(".")[-2 - dots :])
