"""A problem, with what the API would answer."""

from dataclasses import asdict
from typing import NamedTuple

from egressgate.files.problems import Problem
from egressgate.rules.place import Place


class Finding(NamedTuple):
    problem: Problem
    rejection: str | None = None
    """The message of the 400, if the API would give one."""
    failure: str | None = None
    """The message of the `mcp_egress_blocked_error` that a deployment's run would end with."""

    def as_json(self) -> dict[str, object]:
        result = asdict(self.problem)
        if self.rejection:
            error = {"type": "invalid_request_error", "message": self.rejection}
            result["api_error"] = {"type": "error", "error": error}
        if self.failure:
            result["run_error"] = {"type": "mcp_egress_blocked_error", "message": self.failure}
        return result


def warning(place: Place, message: str) -> Finding:
    return Finding(Problem(*place, "warning", message))


def note(place: Place, message: str) -> Finding:
    return Finding(Problem(*place, "note", message))
