"""What is printed, as its readers understand it."""

import io

import pytest
from dotenv import dotenv_values

from tests.env.vaults import credential, write_vault
from tests.support.sandbox_env import exported_by

PROXY = "http://127.0.0.1:3128"


def test_every_format_reads_back_the_same(env, variables, tmp_path):
    vault = write_vault(tmp_path, credential("TOKEN", secret_value_env="UNSET"))
    arguments = "--vault", vault, "--out", "trüst (a=b; c&d) `id` *"
    expected = variables(*arguments)
    assert expected["SSL_CERT_FILE"] == f"{tmp_path}/{arguments[-1]}/ca-bundle.pem"
    assert expected["TOKEN"].startswith("ANTHROPIC_SECRET_PLACEHOLDER_")
    for name in ("http_proxy", "https_proxy"):
        assert expected[name] == expected[name.upper()] == PROXY

    script = env(*arguments).stdout
    assert exported_by(script, "sh") == exported_by(script, "bash") == expected
    dotenv = env(*arguments, "--format=dotenv").stdout
    assert dotenv_values(stream=io.StringIO(dotenv)) == expected
    assert dict(x.split("=", 1) for x in dotenv.splitlines()) == expected  # as `--env-file` does


@pytest.mark.parametrize("folder", ["/${HOME}", "/a #b"])
def test_what_dotenv_readers_disagree_on_is_left_to_the_other_formats(env, folder):
    script = env("--mounted-at", folder).stdout
    assert exported_by(script)["WGETRC"] == f"{folder}/wgetrc"
    assert "another format" in env("--mounted-at", folder, "--format=dotenv", status=2).stderr


def test_without_inspection_nothing_is_written(variables, tmp_path):
    found = variables("--no-inspect", "--proxy", "job:a%40b@[::1]:8080")
    assert found["https_proxy"] == "http://job:a%40b@[::1]:8080"
    assert found["JAVA_TOOL_OPTIONS"].endswith("-Dhttps.proxyHost=::1 -Dhttps.proxyPort=8080")
    assert "SSL_CERT_FILE" not in found
    assert list(tmp_path.iterdir()) == []


def test_the_proxy_is_found_by_its_own_variable(variables):
    found = variables("--no-inspect", env={"EGRESSGATE_LISTEN": "0.0.0.0:8080"})
    assert found["http_proxy"] == "http://127.0.0.1:8080"


def test_a_shell_loses_what_would_win_and_keeps_its_java_options(env):
    kept = "-Xmx1g -Dtitle='a -Dhttp.proxyHost=b'"
    before = {
        "ALL_PROXY": "socks5://old.example.com",
        "npm_config_cafile": "/old.pem",
        "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStoreType=JCEKS {kept} -Dhttp.proxyPort=1",
    }
    after = exported_by(env("--out", "a b", env=before).stdout)
    assert (after["ALL_PROXY"], after["npm_config_cafile"]) == (PROXY, after["SSL_CERT_FILE"])
    assert after["JAVA_TOOL_OPTIONS"].startswith(f"{kept} -Dhttp.proxyHost=127.0.0.1 ")
    assert exported_by(env("--out", "a b", env=after).stdout) == after


@pytest.mark.parametrize("elsewhere", ["--format=dotenv", "--mounted-at=/trust"])
def test_output_for_elsewhere_takes_nothing_from_the_caller(env, elsewhere):
    assert "hunter2" not in env(elsewhere, env={"JAVA_TOOL_OPTIONS": "-Dpassword=hunter2"}).stdout


@pytest.mark.parametrize(
    ("arguments", "present", "said"),
    [
        (["--out="], {}, "the path is empty"),
        (["--out=it's"], {}, "no quote"),
        (["--out=two\nlines"], {}, "control character"),
        (["--mounted-at=trust"], {}, "absolute path"),
        (["--no-inspect", "--vault=vault.yaml"], {}, "Drop --no-inspect or --vault"),
        (["--listen=127.0.0.1:0"], {}, "--proxy"),
        ([], {"EGRESSGATE_CADIR": "ca"}, "Did you mean EGRESSGATE_CA_DIR?"),
        ([], {"SSL_CERT_FILE": __file__}, "holds no PEM certificate"),
    ],
)
def test_a_mistake_is_explained(env, arguments, present, said):
    assert said in env(*arguments, env=present, status=2).stderr


def test_mitmproxy_is_not_imported(env):
    said = env("--out=", env={"PYTHONPROFILEIMPORTTIME": 1}, status=2).stderr
    assert "egressgate.sandbox.outfit" in said
    assert "mitmproxy" not in said
