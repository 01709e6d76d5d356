"""Plain lists of patterns: one a line, with `#` comments."""

import re
from pathlib import Path

from egressgate.files.networking import read_patterns
from egressgate.files.problems import Report
from egressgate.files.text import read_text
from egressgate.rules.pattern import Pattern

BUILT_IN_PACKAGE_HOSTS = Path(__file__).with_name("package_hosts.txt")


def read_host_list(path: Path, *, may_be_blank: bool = True) -> tuple[Pattern, ...]:
    report = Report(str(path))
    text = read_text(path, report)
    if not (may_be_blank or text.strip()):
        raise report.fatal(None, "The file is blank. To empty the list, leave a # comment in it.")
    # Not `splitlines`, which would also end a comment where an editor shows no line end.
    lines = (line.partition("#")[0].strip() for line in re.split(r"\r\n?|\n", text))
    entries = [(number, line) for number, line in enumerate(lines, 1) if line]
    patterns = read_patterns(entries, "Entry", report, None)
    report.raise_errors()
    return patterns
