"""The agent, thread and vault that `explain` is asked about."""

from pathlib import Path

from egressgate.files.agent import load_agent
from egressgate.files.problems import Problem, Report, quote
from egressgate.files.vault import read_vault
from egressgate.review.pairing import Pairing
from egressgate.rules.environment import Environment
from egressgate.rules.policy import Policy
from egressgate.rules.thread import Thread, find_thread, threads_of
from egressgate.rules.vault import Credential
from egressgate.settings import CannotRun
from egressgate.words import some


def load_thread(path: Path, name: str | None, policy: Policy) -> tuple[Thread, list[Problem]]:
    """The thread, and warnings. Verdicts would mislead in silence if no session could start."""
    agent, problems = load_agent(path)
    pairing = Pairing(Environment(policy.environment, policy.networking), policy.package_hosts)
    for finding in dict.fromkeys(pairing.errors(threads_of(agent), "session")):
        message = f"Creating a session would fail. {finding.rejection}"
        problems.append(Problem(finding.problem.file, finding.problem.line, "warning", message))
    if name is None:
        return Thread((agent,)), problems
    if thread := find_thread(agent, name):
        return thread, problems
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
