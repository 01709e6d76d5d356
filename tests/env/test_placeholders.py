import subprocess

from tests.env.vaults import credential, write_vault
from tests.support.marks import serve_only
from tests.support.tools import require


@serve_only
def test_a_proxy_that_starts_later_swaps_them(variables, launch, tls_origin, ca, tmp_path):
    vault = write_vault(
        tmp_path,
        credential("SHARED", secret_value_env="SOURCE"),
        credential("OWN", "test", secret_value="our-own-secret"),
        credential("OWN", "other", secret_value="not-our-secret"),
        credential("THEIRS", "other", secret_value="not-our-secret"),
    )
    arguments = "--ca-dir=ca", "--vault", vault, "--environment=test"
    early = variables(*arguments)
    proxy = launch(
        vault=vault, ca_dir=tmp_path / "ca", upstream_ca=ca.path, env={"SOURCE": "shared-secret"}
    )
    sandbox = variables(*arguments, "--proxy", proxy.url)
    assert (early["SHARED"], early["OWN"]) == (sandbox["SHARED"], sandbox["OWN"])
    assert "THEIRS" not in sandbox

    script = '"$0" --silent --fail --header "X-Keys: $SHARED $OWN" "$1"'
    subprocess.check_output(["sh", "-c", script, require("curl"), tls_origin.url()], env=sandbox)
    assert tls_origin.requests[0].headers["x-keys"] == "shared-secret our-own-secret"


def test_each_ca_has_its_own(variables, tmp_path):
    vault = write_vault(tmp_path, credential("TOKEN", secret_value="a-long-secret"))
    one, two = (variables("--vault", vault, "--ca-dir", x)["TOKEN"] for x in ("one", "two"))
    assert one != two


def test_credentials_of_environments_need_one_to_be_named(env, tmp_path):
    vault = write_vault(tmp_path, credential("TOKEN", "test", secret_value="a-long-secret"))
    assert "--environment" in env("--vault", vault, status=2).stderr
    mistyped = env("--vault", vault, "--environment=tset", warns=True)
    assert 'The vault names "test"' in mistyped.stderr


def test_a_credential_cannot_displace_a_variable(env, tmp_path):
    vault = write_vault(tmp_path, credential("https_proxy", secret_value="a-long-secret"))
    assert "cannot be named https_proxy" in env("--vault", vault, status=2).stderr


def test_a_broken_vault_is_not_quoted(env, tmp_path):
    (tmp_path / "vault.yaml").write_text("credentials:\n- auth: {secret_value: *s3cret}\n")
    said = env("--vault=vault.yaml", status=2).stderr
    assert "vault.yaml:2" in said
    assert "s3cret" not in said
