"""Time `egressgate audit --events` on a seeded session, with and without a replay.

Each figure is a median of wall time, beside `json.load` of the same file. The counts are checked.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count as numbers
from pathlib import Path
from time import monotonic
from typing import Any

from bench.arguments import count
from bench.audit.peak import PEAK
from bench.errors import WrongAnswer, exit_status
from bench.process import find_program

_START = datetime(2027, 1, 2, tzinfo=UTC)
_HOSTS = 500
_PROSE = "Some words that a page or a command might hold. " * 6
_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
_ENVIRONMENT = {"type": "limited", "allowed_hosts": ["*.example.com"]}
_AGENT = {
    "tools": [
        {
            "type": "agent_toolset_20260401",
            "configs": [{"name": "web_fetch", "blocked_domains": ["site-1.example.com"]}],
        }
    ]
}

type Event = dict[str, Any]


class SyntheticSession:
    """Turns of ten events: a message, a search, a fetch, a command, a reply and two spans."""

    def __init__(self) -> None:
        self.attempts: Counter[str] = Counter()
        self._random = random.Random(0)
        self._numbers = numbers()

    def turn(self) -> Iterator[Event]:
        found = [self._url() for _ in range(3)]
        asked = self._random.choice([*found, self._url()])
        self.attempts.update(url.split("/")[2] for url in (*found, asked))
        page = {"type": "text", "data": f"{_PROSE}[a]({self._url()}) [b]({self._url()})"}
        is_refused = asked not in found
        yield self._event("user.message", content=[_text(f"Compare it with {self._url()}.")])
        yield self._event("span.model_request_start")
        yield from self._call(
            "web_search",
            {"query": "something"},
            [{"type": "search_result", "source": url, "title": "A page"} for url in found],
        )
        yield from self._call(
            "web_fetch",
            {"url": asked},
            [
                _text("url_not_in_prior_context")
                if is_refused
                else {"type": "document", "source": page}
            ],
            is_refused,
        )
        yield from self._call("bash", {"command": "make"}, [_text(_PROSE)])
        yield self._event("agent.message", content=[_text(_PROSE)])
        yield self._event("span.model_request_end")

    def _url(self) -> str:
        pick = self._random.randrange
        return f"https://site-{pick(_HOSTS)}.example.com/page/{pick(10**9)}"

    def _event(self, kind: str, **fields: object) -> Event:
        number = next(self._numbers)
        time = (_START + timedelta(seconds=number / 10)).isoformat()
        return {"id": f"sevt_{number:024}", "type": kind, "processed_at": time, **fields}

    def _call(
        self, name: str, given: object, content: object, is_error: bool = False
    ) -> Iterator[Event]:
        yield (use := self._event("agent.tool_use", name=name, input=given))
        yield self._event(
            "agent.tool_result", tool_use_id=use["id"], content=content, is_error=is_error
        )


def _text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


def _write(path: Path, events: int) -> Counter[str]:
    session = SyntheticSession()
    with path.open("w") as file:
        for number in range(max(events // 10, 1)):
            file.write(("," if number else "[") + ",".join(map(json.dumps, session.turn())))
        file.write("]")
    return session.attempts


def _measure(command: list[str], attempts: Counter[str]) -> tuple[float, float]:
    """Seconds and MiB."""
    began = monotonic()
    done = subprocess.run([sys.executable, "-c", PEAK, *command], stdout=subprocess.PIPE)
    seconds = monotonic() - began
    if done.returncode:
        raise WrongAnswer(f"{command[0]} failed")
    report, _, peak_kib = done.stdout.rstrip().rpartition(b"\n")
    if "audit" in command:
        hosts = json.loads(report)["hosts"]
        if {x["host"]: x["allowed"] + x["denied"] for x in hosts} != attempts:
            raise WrongAnswer("audit's counts are not those of the session")
    return seconds, int(peak_kib) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.audit.events", description=__doc__)
    parser.add_argument("--events", type=count, nargs="+", default=[10**5, 10**6], metavar="N")
    parser.add_argument("--rounds", type=count, default=3, metavar="N")
    arguments = parser.parse_args()

    print("| Events | File | Command | Seconds | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="bench-") as directory:
        path, config, agent = (Path(directory, f"{x}.json") for x in ("events", "config", "agent"))
        config.write_text(json.dumps(_ENVIRONMENT))
        agent.write_text(json.dumps(_AGENT))
        audit = [find_program("egressgate"), "audit", "--format=json", f"--events={path}"]
        commands = {
            "audit --events": audit,
            "with -c and --agent": [*audit, f"--config={config}", f"--agent={agent}"],
            "json.load alone": [sys.executable, "-c", _LOAD, str(path)],
        }
        for events in arguments.events:
            attempts, size = _write(path, events), path.stat().st_size / 2**20
            rounds = [
                [_measure(command, attempts) for command in commands.values()]
                for _ in range(arguments.rounds)
            ]
            for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
                seconds, mib = map(statistics.median, zip(*results, strict=True))
                cells = f"{events:,} | {size:.0f} MiB | {name} | {seconds:.2f} | {mib:.0f} MiB"
                print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status(main))
