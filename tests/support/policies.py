"""Environment files for tests."""

import json

API = "api.example.com"
OTHER = "other.example.com"
BLOCKED = "blocked.example.net"


def environment(networking):
    """The text of an environment. JSON is YAML too."""
    return json.dumps({"name": "test", "config": {"type": "cloud", "networking": networking}})


def limited(*hosts, **switches):
    return environment({"type": "limited", "allowed_hosts": hosts, **switches})


STANDARD = limited(API, OTHER, "*.cdn.example.com")
UNRESTRICTED = environment({"type": "unrestricted"})
