"""Fuzz the parsers with atheris: `python -m tests.fuzz [--seconds N] [--target NAME]`.

An input that breaks an invariant is saved as `crash-…` in the current directory. Give that file as
an argument to run it again.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import atheris

with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["egressgate"]):
    from tests.fuzz.targets import TARGETS, run, seeds

from tests.parsers.samples import SPLINTERS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for all targets together")
    parser.add_argument("--target", choices=TARGETS, help="fuzz only this one")
    parser.add_argument("crash", nargs="?", type=Path, help="a saved input to run again")
    parser.add_argument("--corpus", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.crash:
        run(arguments.target or arguments.crash.name.split("-")[1], arguments.crash.read_bytes())
    elif arguments.corpus:
        fuzz(arguments.target, arguments.seconds, arguments.corpus)
    else:
        names = [arguments.target] if arguments.target else list(TARGETS)
        seconds = max(1, arguments.seconds // len(names))  # to libFuzzer, 0 means for ever
        failed = [name for name in names if not fuzz_in_child(name, seconds)]
        sys.exit(1 if failed else 0)


def fuzz_in_child(name, seconds):
    """libFuzzer ends its process when it is done. Returns whether it found nothing."""
    with tempfile.TemporaryDirectory() as corpus:
        options = ["--target", name, "--seconds", str(seconds), "--corpus", corpus]
        command = [sys.executable, "-m", "tests.fuzz", *options]
        child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if child.returncode:
        print(f"{name}: failed\n{child.stdout}{child.stderr[-2000:]}", flush=True)
    else:
        summary = next(line for line in child.stderr.splitlines() if line.startswith("Done "))
        print(f"{name}: {summary}", flush=True)
    return not child.returncode


def fuzz(name, seconds, directory):
    corpus, dictionary = directory / "inputs", directory / "dictionary"
    corpus.mkdir()
    for index, seed in enumerate(seeds(name)):
        (corpus / str(index)).write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in SPLINTERS)
    dictionary.write_text("".join(f'"{word}"\n' for word in words))
    flags = {
        "max_total_time": seconds,
        "max_len": 1024,
        "timeout": 10,
        "dict": dictionary,
        "artifact_prefix": f"crash-{name}-",
    }
    argv = [sys.argv[0], str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(argv, lambda data: run(name, data))
    atheris.Fuzz()


main()
