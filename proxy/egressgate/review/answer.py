"""All that `explain` says about one target."""

from typing import NamedTuple

from egressgate.files.problems import quote
from egressgate.review.paths import Paths, Row
from egressgate.rules.advice import near_miss, remedy
from egressgate.rules.host import Host, InvalidHost
from egressgate.rules.policy import Verdict
from egressgate.settings import CannotRun

_FIXES = {
    "domain_not_allowed": 'To allow it, add "{host}" to the allowed_domains of {agent}.',
    "blocked_domain": 'To allow it, remove "{rule}" from the blocked_domains of {agent}.',
    "tool_disabled": "To allow it, enable {via} in the toolset of {agent}.",
    "no_domain_permitted": 'To allow it, have this agent and its callers all permit "{host}".',
    "host_not_allowed": 'To allow it, add "{host}" to allowed_hosts. The sandbox gets it too.',
}


class Answer(NamedTuple):
    target: str
    host: Host
    rows: list[Row]
    chosen: Row
    """The row of the path that was asked about, which the hint and the fix concern."""
    hint: str | None
    fix: str | None

    def as_json(self) -> dict[str, object]:
        return {
            "target": self.target,
            "host": self.host,
            "allowed": self.chosen.allowed,
            "reason": self.chosen.reason,
            "rule": self.chosen.rule,
            "hint": self.hint,
            "fix": self.fix,
            **({"paths": [row._asdict() for row in self.rows]} if self.rows[1:] else {}),
        }


def answer(paths: Paths, target: str, via: str) -> Answer:
    policy = paths.policy
    try:
        verdict = policy.decide(target)
    except InvalidHost as error:
        raise CannotRun(f"{quote(target)} is not a host or URL: {error}.") from None
    rows = list(paths.rows(target, verdict))
    row = next(row for row in rows if row.via == via)
    hint = fix = None
    if row.allowed is False and via == "sandbox":
        hint, fix = near_miss(policy, verdict), remedy(policy, verdict)
    elif template := _FIXES.get(row.reason):
        hint = _hint(paths, verdict) if row.reason == "host_not_allowed" else None
        agent = quote(row.agent or "")
        fix = template.format(host=verdict.host, rule=row.rule, agent=agent, via=via)
    return Answer(target, verdict.host, rows, row, hint, fix)


def _hint(paths: Paths, sandbox: Verdict) -> str | None:
    if paths.policy.packages.match(sandbox.host):
        return "`allow_package_managers` opens this host to the sandbox alone."
    return near_miss(paths.policy, sandbox)
