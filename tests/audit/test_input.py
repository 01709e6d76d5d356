"""Where logs come from, and what may be wrong with them."""

import gzip
import json
import os
import subprocess

import pytest

from egressgate.log.reader import MAX_LINE
from tests.audit.logs import FORMAT_1, Log, at, by_host
from tests.support.policies import API, BLOCKED
from tests.support.tools import require

LINES = Log().allow(API, 3, 4).deny(BLOCKED).deny(BLOCKED).lines()
WHOLE = b"".join(LINES)
COUNTS = {API: (1, 0, 3, at(0)), BLOCKED: (0, 2, 0, at(0))}


def counts(report):
    return by_host(report, "allowed", "denied", "bytes_up", "first_seen")


def damage(report):
    return {name: x for name, x in report["log"].items() if x and name not in ("records", "places")}


SPELLINGS = {
    "gzip": gzip.compress(LINES[0]) + gzip.compress(b"".join(LINES[1:])),
    "prefix": b"".join(b"proxy-1  | " + line for line in LINES),
    "crlf": b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n").rstrip(),
    "utf-16": WHOLE.decode().encode("utf-16"),
    "hole left by truncation": bytes(5000) + WHOLE,
    "offset": WHOLE.replace(b"T10:00:00.000Z", b"T15:30:00+05:30"),
    "sorted keys": "\n".join(json.dumps(json.loads(x), sort_keys=True) for x in LINES).encode(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_one_log_in_other_spellings(audit, name):
    report = audit(log=SPELLINGS[name])
    assert (counts(report), damage(report)) == (COUNTS, {})


def test_rotated_files_are_read_once_and_oldest_first(audit, tmp_path):
    (tmp_path / "logs/old").mkdir(parents=True)
    (tmp_path / "logs/notes.txt").write_text("not a log")
    (tmp_path / "logs/d.jsonl").write_bytes(b"".join(LINES[1:]))
    (tmp_path / "logs/old/d.jsonl.1.gz").write_bytes(gzip.compress(LINES[0]))
    os.utime(tmp_path / "logs/old/d.jsonl.1.gz", (0, 0))
    report = audit("logs/d.jsonl", "logs", "--sandbox", "192.0.2.1")
    assert (counts(report), damage(report)) == (COUNTS, {})


def test_bad_lines_are_counted_and_the_rest_is_read(cli):
    bad = [
        LINES[1].replace(b":3,", b":-3,"),
        LINES[1].replace(b":3,", b":" + b"9" * 400 + b","),
        LINES[2].replace(b'"deny"', b'"maybe"'),
        LINES[2].replace(b"2027-01", b"2027-13"),
        LINES[2].replace(b".000Z", b""),
        LINES[2].replace(b"blocked", b"\xff"),
        b'{"v":1,"x":' + b"[" * 100_000 + b"\n",
        b"x" * (MAX_LINE + 300_000) + b"\n",
        LINES[2][:30],  # a torn write, with the next record after it
    ]
    others = b'listening\n{"level":"info"}\n\x00\xfe\n\n'
    done = cli("audit", "--format=json", log=others + b"".join(bad) + WHOLE + LINES[0][:50])
    report = json.loads(done.stdout)
    assert counts(report) == COUNTS
    assert damage(report) == {"other_lines": 3, "bad_lines": len(bad), "torn_lines": 1}
    assert "9 bad lines and 1 torn last line: see standard input:5," in done.stderr


def test_gaps_and_repeats_are_reported(cli):
    said = cli("audit", log=LINES[0] + LINES[3] * 2).stderr
    assert "1 decision missing, such as 5be01c7a-2" in said
    assert "1 decision came more than once" in said


def test_an_empty_log_is_not_taken_for_a_quiet_one(cli):
    done = cli("audit")
    assert (done.stdout, done.stderr) == ("No attempts.\n", "warning: The log is empty.\n")


def test_a_cut_gzip_gives_what_it_has(audit, tmp_path):
    (tmp_path / "d\x1b.gz").write_bytes(gzip.compress(WHOLE)[:-4])
    report = audit(".")
    assert (counts(report), damage(report)) == (COUNTS, {"cut_files": 1})
    assert report["log"]["places"] == ["d\\x1b.gz"]


@pytest.mark.parametrize(
    ("arguments", "log", "advice"),
    [
        ([], WHOLE + b'{"v":2,"event":"other"}\n', "input:5 is in log format 2"),
        ([], b"\x89PNG\r\n\x00", "no decision record"),
        (["--fail-on-denied"], WHOLE.replace(b'"v":1', b'"v":"1"'), "4 bad lines"),
        (["missing.jsonl"], b"", "Cannot read missing.jsonl"),
        (["."], b"", "holds no log"),
        (["--since", "yesterday"], b"", "30s, 15m"),
        (["--follow", "--format=csv"], b"", "no other --format"),
    ],
    ids=["newer", "junk", "all bad", "missing", "folder", "time", "follow"],
)
def test_what_cannot_run_exits_2(cli, arguments, log, advice):
    done = cli("audit", *arguments, log=log, status=2)
    assert done.stdout == ""
    assert advice in done.stderr


def test_a_log_that_cannot_be_looked_at_is_not_left_out_of_its_folder(cli, tmp_path):
    (tmp_path / "good.jsonl").write_bytes(WHOLE)
    (tmp_path / "gone.jsonl").symlink_to("nothing")
    assert BLOCKED in cli("audit", ".").stdout
    (tmp_path / "loop.jsonl").symlink_to("loop.jsonl")  # no mode would keep root out
    assert "Cannot read loop.jsonl" in cli("audit", ".", status=2).stderr


def test_the_ends_of_the_calendar(cli):
    log = Log().deny(API, ts="0001-01-01T00:00:00+14:00").deny(API, ts="9999-12-31T23:59:59-12:00")
    assert "0001-01-01 00:00:00 to 9999-12-31" in cli("audit", "--format=html", log=log).stdout


def test_a_reader_that_has_left_gets_no_traceback(variables):
    theirs, ours = os.pipe()
    os.close(theirs)
    with os.fdopen(ours, "wb") as pipe:
        command = [require("egressgate"), "audit", FORMAT_1]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=variables)
    assert done.stderr == b""


def test_a_long_read_shows_progress_on_a_terminal(terminal, cli, tmp_path):
    padding = (b" " * 100_000 + b"\n") * 110  # a gzip file counts as ten times its size
    (tmp_path / "d.gz").write_bytes(gzip.compress(WHOLE + padding, compresslevel=0))
    screen = terminal("audit", "d.gz")
    assert screen.wait() == 0
    assert screen.text.count("Reading") > 10
    assert "3 attempts" in screen.text
    assert cli("audit", "d.gz").stderr == ""
