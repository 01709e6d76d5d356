"""`check`: from paths to each file's findings, and the resources that passed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from egressgate.files.folder import name_is_taken
from egressgate.files.kinds import KINDS
from egressgate.files.lock import LOCK_FILE
from egressgate.files.problems import Problem, Report, quote
from egressgate.files.project import Project
from egressgate.files.resources import Resource
from egressgate.files.walk import files_in
from egressgate.review.finding import Finding
from egressgate.review.lists import unknowable
from egressgate.review.sessions import Outcome, Sessions
from egressgate.review.summary import Summary
from egressgate.settings import CannotRun
from egressgate.words import count, some


@dataclass
class FileResult:
    findings: list[Finding] = field(default_factory=list)
    passed: list[Summary] = field(default_factory=list)


@dataclass
class Review:
    status: int
    """0 if all is well, 1 for a finding, and 2 if something could not be read."""
    files: dict[str, FileResult]
    remarks: list[str]
    """What was not checked, beyond the notes on single lines."""

    def as_json(self) -> dict[str, object]:
        findings = [finding for result in self.files.values() for finding in result.findings]
        notes = [x.problem for x in findings if x.problem.severity == "note"]
        passed = [(file, x) for file, result in self.files.items() for x in result.passed]
        return {
            "ok": self.status == 0,
            "problems": [x.as_json() for x in findings if x.problem.severity != "note"],
            "unchecked": [
                *({"file": x.file, "line": x.line, "message": x.message} for x in notes),
                *({"file": None, "line": None, "message": x} for x in self.remarks),
            ],
            **{
                f"{kind}s": [{"file": file, **x.data} for file, x in passed if x.kind == kind]
                for kind in KINDS
            },
        }


def check_paths(
    paths: Iterable[Path], *, strict: bool = False, environment: str | None = None
) -> Review:
    """`environment` names the one for agents and vaults that no session or deployment places."""
    project = Project()
    folders = [report for path in paths if (report := _read(project, path))]
    environments = _environments(project, environment)
    sessions = Sessions(project, environments)
    # Judging follows references, so the list of files grows under this loop.
    outcomes = [(x, sessions.judge(x)) for file in project.files for x in file.resources]

    def fails(finding: Finding) -> bool:
        return finding.problem.severity in (("error", "warning") if strict else ("error",))

    read = [*_as_read(project), *(Finding(y) for x in folders for y in x.problems)]
    read += _namesakes(project)
    findings = dict.fromkeys([*read, *(y for _, x in outcomes for y in x.findings)])
    invalid = {x.problem.file for x in read if fails(x)}
    failed = {x.problem.file for x in findings if fails(x)}

    files = defaultdict(FileResult, {file.report.file: FileResult() for file in project.files})
    for finding in sorted(findings, key=lambda x: x.problem.line or 0):
        files[finding.problem.file].findings.append(finding)
    for resource, outcome in outcomes:
        file = resource.report.file
        if not (file in failed or outcome.files & invalid or any(map(fails, outcome.findings))):
            files[file].passed.append(outcome.summary)
    is_unreadable = folders or any(file.is_unreadable for file in project.files)
    status = 2 if is_unreadable else 1 if failed else 0
    return Review(status, dict(files), _remarks([x for _, x in outcomes], environments))


def _read(project: Project, path: Path) -> Report | None:
    """Returns a report if the path is a folder that could not be checked."""
    if path.name == LOCK_FILE and path.is_file():
        project.read_lock(path)
        return None
    if not path.is_dir():
        project.read(path, "environment")
        return None
    report = Report(str(path))
    files = [project.read(file, None) for file in files_in(path, report)]
    if not any(file.resources or file.report.errors for file in files):
        report.error(None, "The folder holds no environment, agent, session, deployment or vault.")
    return report if report.errors else None


def _environments(project: Project, name: str | None) -> list[Resource]:
    given = [x for file in project.files for x in file.resources if x.kind == "environment"]
    chosen = [
        x for x in given if name is None or name == x.name or Path(name) == Path(x.report.file)
    ]
    if name is not None and len(chosen) != 1:
        names = some([quote(x.name or x.report.file) for x in given], 20) or "none"
        raise CannotRun(f"--environment {quote(name)} must pick one of those given: {names}.")
    return chosen


def _as_read(project: Project) -> Iterable[Finding]:
    """An error in a resource is a 400. One in a file's syntax or a reference never gets there."""
    for file in project.files:
        yield from map(Finding, file.report.problems)
        yield from (_rejection(y) for x in file.resources for y in x.report.problems)
    yield from (Finding(problem) for x in project.other_reports for problem in x.problems)


def _namesakes(project: Project) -> Iterable[Finding]:
    """Environments in one folder that `serve` could not tell apart."""
    first: dict[tuple[Path, str], Resource] = {}
    for file in project.files:
        for each in (x for x in file.resources if x.kind == "environment"):
            name = each.name or file.path.stem
            if (other := first.setdefault((file.path.parent, name), each)) is not each:
                message = f"{name_is_taken(name, other.report.file)} `serve` refuses such a folder."
                yield Finding(Problem(each.report.file, each.line, "warning", message))


def _rejection(problem: Problem) -> Finding:
    return Finding(problem, problem.message if problem.severity == "error" else None)


def _remarks(outcomes: list[Outcome], environments: list[Resource]) -> list[str]:
    remarks = unknowable(thread.agent for x in outcomes for thread in x.threads)
    if loose := [x.summary.kind for x in outcomes if x.lacks_environment]:
        what = " and ".join(count(loose.count(kind), kind) for kind in dict.fromkeys(loose))
        fix = (
            f"Pick one of the {len(environments):,} with --environment NAME."
            if environments
            else "Give an environment's file too."
        )
        remarks.insert(0, f"Not checked against an environment: {what}. {fix}")
    return remarks
