"""The variables that send clients to the proxy, make them trust it, and hold the placeholders."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from egressgate.rules.upstream import parse_upstream
from egressgate.rules.vault import Credential
from egressgate.sandbox import trust
from egressgate.settings import CannotRun

_LOCAL = ("localhost", "127.0.0.1", "::1")  # httpx fails on brackets or an IPv6 range
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",  # a `cafile` in .npmrc would win over Node's
)
# These win over the ones above, so they are set too if the caller has them.
_BUNDLE_OVERRIDES = (
    *("NPM_CONFIG_CAFILE", "CONDA_SSL_VERIFY", "DENO_CERT"),
    *("HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"),
)
_PROXY_OVERRIDES = (
    *("all_proxy", "ALL_PROXY", "grpc_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"),
    *("npm_config_proxy", "npm_config_https_proxy", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY"),
)
_JAVA = "JAVA_TOOL_OPTIONS"
_JAVA_OPTION = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")  # as the JVM splits them


def sandbox_variables(
    proxy: str, trust_folder: PurePath | None, present: Mapping[str, str], own: Iterable[str] = ()
) -> dict[str, str]:
    """`proxy` is a URL. `present` are the variables that these will be laid over.

    `own` are the sandbox's names for itself, besides the usual.
    """
    to_proxy = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
    to_proxy += [
        "YARN_HTTP_PROXY",
        "YARN_HTTPS_PROXY",
        *(x for x in _PROXY_OVERRIDES if x in present),
    ]
    variables = dict.fromkeys(to_proxy, proxy)
    local = ",".join(dict.fromkeys([*_LOCAL, *own]))
    variables |= {"no_proxy": local, "NO_PROXY": local, "NODE_USE_ENV_PROXY": "1"}

    address = parse_upstream(proxy)
    java = [
        f"-D{scheme}.proxy{part}={value}"
        for scheme in ("http", "https")
        for part, value in (("Host", address.host), ("Port", address.port))
    ]
    if trust_folder:
        to_bundle = [*_BUNDLE_VARIABLES, *(x for x in _BUNDLE_OVERRIDES if x in present)]
        variables |= dict.fromkeys(to_bundle, str(trust_folder / trust.BUNDLE))
        variables["WGETRC"] = str(trust_folder / trust.WGETRC)
        variables["APT_CONFIG"] = str(trust_folder / trust.APT_CONFIG)
        store = f"-Djavax.net.ssl.trustStore={trust_folder / trust.JAVA_STORE}"
        java.append(f'"{store}"' if " " in store else store)
    return variables | {_JAVA: " ".join(java)}


def with_java_options(variables: dict[str, str], present: Mapping[str, str]) -> dict[str, str]:
    """Keep the caller's, except those that we set, and another store's type and password."""
    ours, theirs = (_JAVA_OPTION.findall(x.get(_JAVA, "")) for x in (variables, present))
    replaced = tuple(x.lstrip('"').partition("=")[0] for x in ours)
    kept = (x for x in theirs if not x.lstrip("\"'").startswith(replaced))
    return variables | {_JAVA: " ".join([*kept, *ours])}


def with_placeholders(
    variables: dict[str, str], credentials: Iterable[Credential], key: bytes
) -> dict[str, str]:
    placeholders = {x.name: x.placeholder(key) for x in credentials}
    if taken := sorted(placeholders.keys() & variables.keys()):
        raise CannotRun(f"A credential cannot be named {taken[0]}, which the proxy's clients need.")
    return variables | placeholders
