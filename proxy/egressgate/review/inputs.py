"""The agent, thread and vault that `explain` is asked about."""

from pathlib import Path

from egressgate.files.agent import load_agent_and_kind
from egressgate.files.problems import Problem, Report, quote
from egressgate.files.vault import read_vault
from egressgate.review.pairing import Pairing, Use
from egressgate.rules.environment import Environment
from egressgate.rules.policy import Policy
from egressgate.rules.thread import Thread, find_thread, threads_of
from egressgate.rules.vault import Credential
from egressgate.settings import CannotRun
from egressgate.words import some


def load_thread(path: Path, name: str | None, policy: Policy) -> tuple[Thread, Use, list[Problem]]:
    """The thread, what runs it, and warnings, as verdicts would mislead if it could not start."""
    agent, kind, problems = load_agent_and_kind(path)
    use: Use = "deployment" if kind == "deployment" else "session"
    pairing = Pairing(Environment(policy.environment, policy.networking), policy.package_hosts)
    for finding in dict.fromkeys(pairing.errors(threads_of(agent), use)):
        what = "Each run" if finding.failure else "Creating a session"
        message = f"{what} would fail. {finding.failure or finding.rejection}"
        problems.append(Problem(finding.problem.file, finding.problem.line, "warning", message))
    if name is None:
        return Thread((agent,)), use, problems
    if thread := find_thread(agent, name):
        return thread, use, problems
    names = list(dict.fromkeys(quote(x.agent.label) for x in threads_of(agent)))
    missing = f" Not followed: {some([*map(quote, agent.unresolved)])}." if agent.unresolved else ""
    raise CannotRun(f"No thread is named {quote(name)}. There are {some(names, 20)}.{missing}")


def load_credentials(path: Path, policy: Policy) -> tuple[tuple[Credential, ...], list[Problem]]:
    """The credentials without their secrets, and warnings."""
    report = Report(str(path))
    vault = read_vault(path, report, with_secrets=False)
    report.raise_errors()
    vault.warn_of_unreachable_hosts(policy, report)
    return vault.credentials, report.problems
