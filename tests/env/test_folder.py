"""The trust files, and what must stay out of their folder."""

import os
import ssl
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import pkcs12

from egressgate.files.authority import OWN_FILE, open_authority
from tests.env.vaults import credential, write_vault
from tests.support.sandbox_env import TRUST_FILES
from tests.support.tls import Authority
from tests.support.tools import require


def certificates(path):
    return x509.load_pem_x509_certificates(Path(path).read_bytes())


def test_the_folder_holds_the_roots_and_no_key_or_secret(env, ca, tmp_path):
    (tmp_path / "token").write_text("s3cret-in-a-file")
    vault = write_vault(
        tmp_path,
        credential("ONE", secret_value="s3cret-in-the-vault"),
        credential("TWO", secret_value_env="SOURCE"),
        credential("THREE", secret_value_file="token"),
    )
    company = open_authority(tmp_path / "company")  # one file, with its key
    printed = env(
        *("--ca-dir=ca", "--out=out", "--vault", vault, f"--upstream-ca=company/{OWN_FILE}"),
        env={"SOURCE": "s3cret-in-a-variable", "SSL_CERT_FILE": ca.path},
    ).stdout

    out = tmp_path / "out"
    assert sorted(x.name for x in out.iterdir()) == TRUST_FILES
    everything = printed.encode() + b"".join(x.read_bytes() for x in out.iterdir())
    assert b"s3cret" not in everything
    assert b"PRIVATE KEY" not in everything
    ours = certificates(tmp_path / "ca" / OWN_FILE)
    roots = [*certificates(ca.path), x509.load_pem_x509_certificate(company.chain[0]), *ours]
    assert certificates(out / "ca.pem") == ours
    assert certificates(out / "ca-bundle.pem") == roots
    store = pkcs12.load_pkcs12((out / "truststore.p12").read_bytes(), None)
    assert store.key is None
    assert {x.certificate for x in store.additional_certs} == set(roots)


def test_the_bundle_keeps_the_usual_roots(variables):
    context = ssl.create_default_context(cafile=variables()["SSL_CERT_FILE"])
    assert len(context.get_ca_certs()) > 50


def test_a_replaced_ca_does_not_live_on_in_a_shell(variables, ca, tmp_path):
    first = variables("--ca-dir=old", env={"SSL_CERT_FILE": ca.path})
    second = variables("--ca-dir=new", env=first)
    expected = certificates(ca.path) + certificates(tmp_path / "new" / OWN_FILE)
    assert certificates(second["SSL_CERT_FILE"]) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "--out=out --ca-dir=out/new",
        "--out=link --ca-dir=out",
        "--out=out --ca-dir=linked",
        "--out=.local --ca-dir=elsewhere",
        "--out=out --vault=out/vault.yaml",
        "--out=out --vault=vault.yaml",
    ],
)
def test_a_folder_with_a_key_or_a_secret_is_refused(env, tmp_path, arguments):
    out = tmp_path / "out"
    open_authority(out / "keys")
    open_authority(tmp_path / ".local/state/egressgate/ca")
    (tmp_path / "link").symlink_to(out)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / OWN_FILE).symlink_to(out / "keys" / OWN_FILE)
    write_vault(out, credential("TOKEN", secret_value="s3cret-in-the-vault"))
    write_vault(tmp_path, credential("TOKEN", secret_value_file="out/token"))
    before = set(tmp_path.rglob("*"))
    assert "The sandbox will see all of" in env(*arguments.split(), status=2).stderr
    assert set(tmp_path.rglob("*")) == before


def test_the_upstream_ca_is_not_overwritten(env, tmp_path):
    theirs = Authority(tmp_path).path.rename(tmp_path / "ca.pem")
    before = theirs.read_bytes()
    done = env("--out=.", "--upstream-ca=ca.pem", "--ca-dir", f"{tmp_path}-ca", status=2)
    assert "would be overwritten" in done.stderr
    assert theirs.read_bytes() == before


def test_a_link_in_the_folder_is_replaced_and_not_followed(env, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").write_text("untouched")
    (tmp_path / "out/wgetrc").symlink_to(tmp_path / "precious")
    env("--out=out", "--mounted-at=/trust")
    assert (tmp_path / "precious").read_text() == "untouched"
    assert (tmp_path / "out/wgetrc").read_text() == "ca_certificate = /trust/ca-bundle.pem\n"


def test_a_failed_write_leaves_no_draft(env, tmp_path):
    (tmp_path / "out/ca.pem").mkdir(parents=True)
    assert "Cannot write" in env("--out=out", status=2).stderr
    assert [x.name for x in (tmp_path / "out").iterdir()] == ["ca.pem"]


def test_another_user_can_read_it_whatever_the_umask(variables, tmp_path):
    out = tmp_path / "out"
    assert variables("--out=~/gone/../out", umask=0o077)["WGETRC"] == str(out / "wgetrc")
    assert stat.S_IMODE(out.stat().st_mode) == 0o755
    assert {stat.S_IMODE(x.stat().st_mode) for x in out.iterdir()} == {0o644}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's apt changes its user")
@pytest.mark.parametrize(("mode", "user"), [(0o755, "_apt"), (0o700, "root")])
def test_apt_downloads_as_a_user_who_can_read_the_bundle(variables, mode, user):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:  # pytest's folders are private
        Path(parent).chmod(mode)
        command = [require("apt-config"), "shell", "USER", "APT::Sandbox::User"]
        said = subprocess.check_output(command, env=variables("--out", f"{parent}/out"), text=True)
    assert said == f"USER='{user}'\n"


def test_a_later_call_leaves_an_earlier_shells_files_alone(variables, ca):
    first = variables("--upstream-ca", ca.path)
    folder = Path(first["WGETRC"]).parent
    before = {x: x.read_bytes() for x in folder.iterdir()}
    variables()
    variables("--upstream-ca", ca.path, "--mounted-at=/trust")
    assert {x: x.read_bytes() for x in folder.iterdir()} == before
    assert variables(env=first)["WGETRC"] == first["WGETRC"]
