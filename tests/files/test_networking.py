import pytest

from egressgate.rules.environment import Networking


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("", Networking()),
        ("allowed_hosts: []", Networking()),
        ("allowed_hosts:\nallow_package_managers: null\nallow_mcp_servers: ~", Networking()),
        ("allowed_hosts: [Example.com, example.com.]", Networking(allowed_hosts=("example.com",))),
        ("allow_package_managers: True", Networking(allow_package_managers=True)),
        ("allow_package_managers: false", Networking()),
        ("allow_mcp_servers: true", Networking(allow_mcp_servers=True)),
    ],
)
def test_limited(read, rest, expected):
    (environment,), problems = read(f"type: limited\n{rest}")
    assert (environment.networking, problems) == (expected, [])
    assert read(str(expected.as_block())) == ([environment], [])


def test_the_messages_that_the_api_is_known_to_give(errors):
    assert errors("type: limited\nallowed_hosts:\n- example.com:443\n- https://example.com") == [
        '3: `allowed_hosts` entry "example.com:443" contains a port. '
        "Entries must be bare hostnames without ports.",
        '4: `allowed_hosts` entry "https://example.com" contains a URL scheme. '
        'Entries must be bare hostnames like "google.com".',
    ]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("allowed_host: [example.com]", "Did you mean `allowed_hosts`?"),
        ("allowedHosts: [example.com]", "Did you mean `allowed_hosts`?"),
        ("blocked_hosts: [example.com]", "--blocklist"),
        ("ports: [443]", "It takes `type`, `allowed_hosts`"),
        ("packages: {}", "beside `networking`"),
        ("allowed_hosts: example.com", '`allowed_hosts: ["example.com"]`'),
        ("allowed_hosts: [{host: example.com}]", "must be a bare host name"),
        ("allowed_hosts: [null]", "must be a bare host name"),
        ("allowed_hosts: [true]", "must be a bare host name"),
        ('allow_package_managers: "false"', "without quotes"),
        ("allow_package_managers: !!str true", "without quotes"),
        ("allow_package_managers: yes", "`true` or `false`"),
        ("allow_mcp_servers: 1", "`true` or `false`"),
        ("type: unrestricted", "given twice"),
    ],
)
def test_nothing_in_the_block_is_tolerated(errors, line, advice):
    (error,) = errors(f"networking:\n  type: limited\n  {line}")
    assert error.startswith("3: ")
    assert advice in error


@pytest.mark.parametrize(
    ("block", "advice"),
    [
        ("limited", "must be a mapping"),
        ("{}", "needs a `type`"),
        ("{allowed_hosts: [example.com]}", "needs a `type`"),
        ("{type: Unrestricted}", "Write `limited` or `unrestricted`"),
        ("{type: unrestricted, allowed_hosts: []}", "has no effect"),
        ("{type: package_managers_and_custom}", "is outdated"),
        ("{type: allowlist, hosts: [example.com]}", "list the hosts in `allowed_hosts`"),
    ],
)
def test_the_type_is_never_guessed(errors, block, advice):
    assert advice in errors(f"networking: {block}")[-1]


def test_risky_entries_are_kept_with_a_warning(read):
    (environment,), problems = read('type: limited\nallowed_hosts:\n- "*.com"\n- localhost')
    assert environment.networking.allowed_hosts == ("*.com", "localhost")
    assert [(x.line, x.severity) for x in problems] == [(3, "warning"), (4, "warning")]


def test_the_entry_limit(read, errors):
    text = "type: limited\nallowed_hosts:\n" + "".join(f"- h{n}\n" for n in range(100_000))
    (environment,), problems = read(text)
    assert (len(environment.networking.allowed_hosts), problems) == (100_000, [])
    assert errors(f"{text}- more") == ["100003: The list passes the limit of 100,000 entries."]


def test_a_long_value_is_cut_short_in_its_message(errors):
    (error,) = errors(f"type: limited\nallowed_hosts: ['{'a' * 10_000}*{'a.' * 10_000}']")
    assert len(error) < 500
