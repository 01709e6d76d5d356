"""No record is lost or doubled, however the log is rotated."""

import gzip
import shutil
import signal

import pytest

from egressgate.log import follow
from egressgate.log.reader import Damage
from tests.audit.logs import Log
from tests.support.policies import BLOCKED


@pytest.fixture
def lines():
    log = Log()
    for _ in range(9):
        log.deny(BLOCKED)
    return log.lines()


@pytest.fixture
def path(tmp_path, lines):
    (tmp_path / "d.jsonl").write_bytes(lines[0])
    return tmp_path / "d.jsonl"


def append(path, *lines):
    with path.open("ab") as file:
        file.writelines(lines)


def follower(path):
    """Each call is one poll, so that a test decides what happens between two."""
    damage = Damage()
    stream = follow.follow_logs([path], damage)

    def poll():
        entries = [x for batch in iter(stream.__next__, None) for x in batch]
        assert damage == Damage()
        return [int(x.id.rpartition("-")[2]) for x in entries]

    assert poll() == [1]
    return poll


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(follow, "POLL_SECONDS", 0)


@pytest.mark.parametrize("target", ["d.jsonl", "."])
def test_rename_and_compression(path, lines, target):
    poll = follower(path.parent / target)
    append(path, lines[1], lines[2][:20])
    old = path.rename(f"{path}.1")
    assert poll() == [2]
    append(old, lines[2][20:])
    append(path, lines[3])
    assert poll() == [3, 4]
    append(old.with_suffix(".1.gz"), gzip.compress(old.read_bytes()))
    old.unlink()
    append(path, lines[4])
    assert poll() == [5]


def test_truncation_is_seen_even_if_the_file_has_regrown(path, lines):
    poll = follower(path)
    path.write_bytes(lines[1] + lines[2])
    assert poll() == [2, 3]
    path.write_bytes(b"")
    assert poll() == []
    append(path, lines[3])
    assert poll() == [4]


def test_copytruncate_in_a_folder_takes_only_what_was_missed_from_the_copy(path, lines):
    poll = follower(path.parent)
    append(path, lines[1])
    shutil.copy(path, f"{path}.1")
    path.write_bytes(lines[2])
    assert sorted(poll()) == [2, 3]
    shutil.copy(path, f"{path}.2")
    append(path, lines[3])
    assert poll() == [4]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_live_table_gives_the_screen_back(terminal, path, lines, ending):
    screen = terminal("audit", "--follow", "--fail-on-denied", "d.jsonl")
    screen.wait_for("1 attempt on 1 host")
    path.rename(f"{path}.1")
    append(path, *lines[1:])
    screen.wait_for("9 attempts on 1 host")
    screen.process.send_signal(ending)
    assert screen.wait() == 1
    assert screen.text.startswith("\x1b[?1049h")
    assert "9 attempts" in screen.text.partition("\x1b[?1049l")[2]


def test_a_pipe_is_followed_until_it_closes(terminal, lines):
    screen = terminal("audit", "--follow")
    with screen.process.stdin as pipe:
        pipe.write(lines[0] + lines[1][:20])
        pipe.flush()
        screen.wait_for("1 attempt on")
        pipe.write(lines[1][20:])
    assert screen.wait() == 0
    assert "2 attempts" in screen.text.partition("\x1b[?1049l")[2]
