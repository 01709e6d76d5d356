"""The engine and a plan, as one file that needs only Python 3.9."""

import ast
import json
from dataclasses import astuple
from importlib.resources import files

from egressgate.parity.engine.model import Plan

# Each comes after those that it imports.
MODULES = (
    *("model", "routes", "reply", "attempt", "stored"),
    *("outcomes", "advice", "judge", "views", "run", "program"),
)

_HEAD = '''#!/usr/bin/env python3
"""Tests whether this network behaves as an environment says. Written by `egressgate probe --emit`.

The plan is at the end. Run it with --help for the options, or --dry-run to see what it would send.
"""

from __future__ import annotations
'''
_TAIL = """if __name__ == "__main__":
    sys.exit(standalone_main(PLAN))
"""


def standalone_script(plan: Plan) -> str:
    probes = ",\n".join(json.dumps(astuple(probe)) for probe in plan.probes)
    # JSON escapes every quote and line end in a name, so none can end the string.
    stored = f'{{"environment": {json.dumps(plan.environment)}, "probes": [\n{probes}\n]}}'
    return "\n\n".join([_HEAD, *map(_source_of, MODULES), f'PLAN = r"""{stored}"""', _TAIL])


def _source_of(module: str) -> str:
    """Without the imports that joining makes needless."""
    source = files("egressgate.parity.engine").joinpath(f"{module}.py").read_text("utf-8")
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(
            ("egressgate", "__")
        ):
            del lines[node.lineno - 1 : node.end_lineno]
    return "".join(lines)
