"""Logs written by hand. Their addresses are only text: nothing here is dialled."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
"""Written by the first release's proxy. Never change it: every later version must read it."""
START = datetime(2027, 1, 2, 10, tzinfo=UTC)
HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\n</td><img src=x><script>0</script> | [a](b) **c** `d`"


def at(second):
    return f"{START + timedelta(seconds=second):%Y-%m-%dT%H:%M:%S}.000Z"


class Log:
    def __init__(self, prefix="5be01c7a"):
        self.records = []
        self._prefix, self._number = prefix, 0

    def add(self, event, second=0, **fields):
        self.records.append({"v": 1, "ts": at(second), "event": event, **fields})
        return self

    def policy(self, *hosts, second=0, name="9f2c41d07be3", **fields):
        networking = {"type": "limited", "allowed_hosts": hosts}
        return self.add("policy", second, **{"policy": name, "networking": networking, **fields})

    @property
    def last_id(self):
        return f"{self._prefix}-{self._number}"

    def deny(self, host, reason="host_not_allowed", second=0, **fields):
        self._number += 1
        usual = {"id": self.last_id, "decision": "deny", "enforced": True, "reason": reason}
        usual |= {"host": host, "port": 443, "client": "192.0.2.1"}
        return self.add("decision", second, **usual | fields)

    def allow(self, host, up=0, down=0, second=0, lasts=0, **fields):
        usual = {"decision": "allow", "reason": "allowed_host", "rule": host}
        self.deny(host, second=second, **usual | fields)
        sizes = {"bytes_up": up, "bytes_down": down, "parent": fields.get("parent")}
        return self.add("close", second + lasts, id=self.last_id, host=host, **sizes)

    def report(self, host, **fields):
        unenforced = {"decision": "deny", "enforced": False, "reason": "host_not_allowed"}
        return self.allow(host, rule=None, **unenforced | fields)

    def lines(self):
        return [json.dumps(x, separators=(",", ":")).encode() + b"\n" for x in self.records]

    def __bytes__(self):
        return b"".join(self.lines())


def by_host(report, *fields):
    return {row["host"]: tuple(row[x] for x in fields) for row in report["hosts"]}
