"""The CA's folder: made on first use, or taken as another tool left it."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import PrivateFormat
from mitmproxy.certs import CertStore

from egressgate.files.authority import CERTIFICATE_FILE, OWN_FILE, open_authority
from egressgate.files.problems import InvalidFile
from egressgate.rules.vault import Credential
from egressgate.settings import CannotRun
from tests.inspect.authorities import issue, rsa_key, served_certificate
from tests.support.inside_tls import trusting


def fill(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def secret(ca, *chain):
    return {"tls.key": ca.key_pem(), "tls.crt": b"".join(x.pem for x in chain or [ca])}


def test_first_use_makes_a_private_key_and_a_public_certificate(tmp_path, caplog):
    folder = tmp_path / "state/ca"
    authority = open_authority(folder)
    modes = {path.name: mode(path) for path in (folder, *folder.iterdir())}
    assert modes == {"ca": 0o700, OWN_FILE: 0o600, CERTIFICATE_FILE: 0o644}
    assert (folder / CERTIFICATE_FILE).read_bytes() == authority.chain[-1]
    assert served_certificate(authority, authority.chain[-1])
    assert open_authority(folder) == authority != open_authority(tmp_path / "another")
    assert "PRIVATE" not in repr(authority)
    assert caplog.messages == []


def test_racing_creators_all_get_the_one_that_is_in_the_folder(tmp_path):
    start = threading.Barrier(8)

    def race(folder):
        start.wait()
        return open_authority(folder)

    with ThreadPoolExecutor(8) as pool:
        for folder in (tmp_path / str(number) for number in range(5)):
            (winner,) = set(pool.map(race, [folder] * 8))
            whole = winner.key + winner.chain[0]
            assert contents(folder) == {OWN_FILE: whole, CERTIFICATE_FILE: winner.chain[0]}


def test_the_default_folder_is_in_the_users_state_and_only_inspection_makes_it(
    launch, origin, tmp_path
):
    folder, env = tmp_path / ".local/state/egressgate/ca", {"HOME": tmp_path}
    launch(opened=False, env=env)
    assert not folder.exists()
    proxy = launch(ca_dir=None, env=env)
    proxy.open_tls(origin.authority(), trusting((folder / CERTIFICATE_FILE).read_bytes()))


def test_mitmproxys_folder_is_used_and_left_alone(tmp_path, caplog):
    CertStore.create_store(tmp_path, "mitmproxy", 2048)
    before = contents(tmp_path)
    assert served_certificate(open_authority(tmp_path), before["mitmproxy-ca-cert.pem"])
    assert (contents(tmp_path), caplog.messages) == (before, [])


@pytest.mark.parametrize("form", [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL], ids=str)
@pytest.mark.parametrize("curve", [None, ec.SECP384R1, ec.SECP521R1])
def test_a_kubernetes_secret_with_any_usual_key(tmp_path, curve, form):
    ca = issue(key=ec.generate_private_key(curve()) if curve else rsa_key())
    fill(tmp_path, {"tls.key": ca.key_pem(form), "tls.crt": ca.pem})
    assert served_certificate(open_authority(tmp_path), ca.pem)


@pytest.mark.parametrize("root_is", ["in the chain", "in ca.crt", "elsewhere"])
def test_an_intermediate_serves_clients_that_trust_only_its_root(tmp_path, root_is):
    root = issue()
    upper = issue("Upper", by=root)
    lower = issue("Lower", by=upper)
    files = secret(lower, lower, upper, *[root] * (root_is == "in the chain"))
    files["ca.crt"] = issue().pem + root.pem * (root_is == "in ca.crt")
    authority = open_authority(fill(tmp_path, files))
    assert served_certificate(authority, root.pem)
    assert authority.chain[-1] == (upper if root_is == "elsewhere" else root).pem


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda key, cert: cert + key, id="certificate first"),
        pytest.param(lambda key, cert: (key + cert).replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(lambda key, cert: (key + cert).decode().encode("utf-16"), id="UTF-16"),
        pytest.param(lambda key, cert: key + "subject=Bücher\n".encode() + cert, id="comments"),
    ],
)
def test_a_file_as_other_tools_save_it(tmp_path, save):
    ca = issue()
    authority = open_authority(fill(tmp_path, {OWN_FILE: save(ca.key_pem(), ca.pem)}))
    assert (authority.key, authority.chain) == (ca.key_pem(), (ca.pem,))


def test_a_ca_that_strict_clients_reject_gets_a_warning(tmp_path, caplog):
    ca = issue(signs=None)
    authority = open_authority(fill(tmp_path, secret(ca)))
    assert "Python 3.13" in caplog.text
    with pytest.raises(OSError, match="key usage"):
        served_certificate(authority, ca.pem)


def under(root):
    ca = issue("Lower", by=root)
    return secret(ca, ca, root)


BAD_FOLDERS = {
    "empty file": (lambda ca: {OWN_FILE: b""}, "Expected an RSA or EC key"),
    "no certificate": (lambda ca: {OWN_FILE: ca.key_pem()}, "no valid PEM certificate"),
    "cut short": (lambda ca: {OWN_FILE: ca.key_pem() + ca.pem[:200]}, "no valid PEM certificate"),
    "no tls.key": (lambda ca: {"tls.crt": ca.pem}, "tls.key.*Cannot read"),
    "no tls.crt": (lambda ca: {"tls.key": ca.key_pem()}, "tls.crt.*Cannot read"),
    "key deleted": (lambda ca: {CERTIFICATE_FILE: ca.pem}, "but not its key"),
    "passphrase": (lambda ca: {OWN_FILE: ca.key_pem(passphrase=b"x") + ca.pem}, "no passphrase"),
    "another's key": (lambda ca: secret(ca, issue()), "does not belong to the key"),
    "a server's": (lambda _: secret(issue(is_ca=False)), "not a CA's"),
    "may not sign": (lambda _: secret(issue(signs=False)), "not a CA's"),
    "expired": (lambda _: secret(issue(days=(-9, -1))), "has expired"),
    "expired root": (lambda _: under(issue(days=(-9, -1))), "has expired"),
    "too early": (lambda _: secret(issue(days=(9, 30))), "not valid yet"),
    "stranger in the chain": (lambda ca: secret(ca, ca, issue("Other")), "the one that signed it"),
    "short RSA": (lambda _: secret(issue(key=rsa_key(1024))), "2048 bits"),
    "odd curve": (lambda _: secret(issue(key=ec.generate_private_key(ec.SECP256K1()))), "P-256"),
}


@pytest.mark.parametrize(("files", "message"), BAD_FOLDERS.values(), ids=BAD_FOLDERS)
def test_a_bad_folder_is_explained_and_never_replaced(tmp_path, files, message):
    before = contents(fill(tmp_path, files(issue())))
    with pytest.raises((InvalidFile, CannotRun), match=message):
        open_authority(tmp_path)
    assert contents(tmp_path) == before


def test_a_link_that_leads_nowhere_is_no_reason_for_a_new_ca(tmp_path):
    (tmp_path / "tls.key").symlink_to("..data/tls.key")
    with pytest.raises(InvalidFile, match="Cannot read"):
        open_authority(tmp_path)


def test_a_folder_that_cannot_be_made_names_the_option(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CannotRun, match="--ca-dir"):
        open_authority(tmp_path / "file/ca")


def test_with_a_bad_folder_the_proxy_does_not_listen(launch, tmp_path):
    proxy = launch(ca_dir=fill(tmp_path, secret(issue(is_ca=False))), must_start=False)
    assert (proxy.port, bool(proxy.process.wait())) == (None, True)
    assert "tls.crt" in proxy.process.output


@pytest.mark.parametrize("form", [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL], ids=str)
def test_placeholders_depend_on_the_keys_number_alone(tmp_path, form):
    """Sandboxes hold them across upgrades of the proxy, and renewals of its certificate."""
    ca = issue(key=ec.derive_private_key(0x1234567890ABCDEF, ec.SECP256R1()))
    authority = open_authority(fill(tmp_path, {OWN_FILE: ca.key_pem(form) + ca.pem}))
    placeholder = Credential("API_KEY", None).placeholder(authority.placeholder_key)
    assert placeholder == "ANTHROPIC_SECRET_PLACEHOLDER_451786a7510bddfa9cca4a55e051b3ad"
