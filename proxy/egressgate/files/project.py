"""Files that refer to one another. Each is read once, however many others name it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from egressgate.files.agent_definition import AgentDefinition, Entry
from egressgate.files.kinds import Kind, with_article
from egressgate.files.lock import LOCK_FILE, Locks, beside
from egressgate.files.problems import Report, quote
from egressgate.files.reference import Reference
from egressgate.files.resources import Resource, ResourceFile, read_resources
from egressgate.files.session import SessionDefinition
from egressgate.files.tools import with_tools
from egressgate.rules.agent import Agent
from egressgate.rules.place import Place

MAX_DELEGATION = 2  # a thread has its own agent, its caller, and the session's agent


class Project:
    """Nothing here raises. Read all the files first, so that the ids in them are known."""

    def __init__(self) -> None:
        self.files: list[ResourceFile] = []
        self._by_path: dict[str, ResourceFile] = {}
        self._by_id: dict[str, Resource] = {}
        self._locks = Locks()
        self._locked_ids: dict[str, str | None] = {}
        self._links: dict[str, Report] = {}
        self._followed: dict[tuple[Reference, Kind], Resource | None] = {}
        self._linked: dict[tuple[AgentDefinition, int], Agent] = {}

    @property
    def other_reports(self) -> list[Report]:
        """The problems of lock files and references, which `files` does not hold."""
        return [*self._locks.reports, *self._links.values()]

    def read(self, path: Path, default: Kind | None) -> ResourceFile:
        """See `read_resources` for `default`."""
        real = os.path.realpath(path)
        if file := self._by_path.get(real):
            return file
        file = read_resources(path, self._locks.above(path).kinds.get(real), default)
        if default or file.resources or file.report.errors:
            self._by_path[real] = file
        self.files.append(file)
        self._by_id.update({x.id: x for x in file.resources if x.id})
        return file

    def read_lock(self, path: Path) -> None:
        """Have a lock file checked, even if no other file is near it."""
        self._locks.above(path)

    def has_id(self, resource: Resource) -> bool:
        """Whether its own file or a lock file says which resource of the API it is."""
        return bool(resource.id or self._locked_id(resource.report.file))

    def follow(self, reference: Reference, kind: Kind) -> Resource | None:
        """What a reference leads to. If it leads nowhere, `other_reports` says why."""
        if (reference, kind) not in self._followed:
            self._followed[reference, kind] = self._follow(reference, kind)
        return self._followed[reference, kind]

    def agent(self, definition: AgentDefinition, levels: int = MAX_DELEGATION) -> Agent:
        """The agent with its delegates. The bound on `levels` also ends any cycle."""
        if (definition, levels) not in self._linked:
            self._linked[definition, levels] = self._link(definition, levels)
        return self._linked[definition, levels]

    def session_agent(self, session: SessionDefinition) -> Agent | None:
        """A session's or deployment's agent, with the overrides applied."""
        definition = self.definition_of(session.agent) if session.agent else None
        if definition is None:
            return None
        agent = self.agent(definition)
        return with_tools(agent, session.overrides) if session.overrides else agent

    def reachable(self, entries: Iterable[Entry]) -> set[AgentDefinition]:
        """These agents, and the delegates that are checked with them."""
        found: set[AgentDefinition] = set()
        for _ in range(MAX_DELEGATION + 1):
            level = [x for x in map(self.definition_of, dict.fromkeys(entries)) if x]
            entries = [y for x in dict.fromkeys(level) if x not in found for y in x.roster]
            found.update(level)
        return found

    def definition_of(self, entry: Entry) -> AgentDefinition | None:
        if isinstance(entry, AgentDefinition):
            return entry
        resource = self.follow(entry, "agent")
        found = resource.definition if resource else None
        return found if isinstance(found, AgentDefinition) else None

    def _locked_id(self, file: str) -> str | None:
        if file not in self._locked_ids:
            self._locked_ids[file] = self._locks.above(Path(file)).ids.get(os.path.realpath(file))
        return self._locked_ids[file]

    def _link(self, owner: AgentDefinition, levels: int) -> Agent:
        self._reject_repeats(owner)
        agent, unresolved = owner.agent, []
        delegates: dict[AgentDefinition, Agent] = {}
        for entry in owner.roster:
            target = entry.target if isinstance(entry, Reference) else entry.agent.label
            place = entry.place if isinstance(entry, Reference) else entry.agent.place
            definition = self.definition_of(entry)
            if definition is owner:
                agent = replace(agent, delegates_to_self=True)
            elif definition is None:
                unresolved.append(target)
            elif levels == 0:
                unresolved.append(target)
                self._report(place).note(
                    place.line,
                    f"{quote(target)} was not checked as a delegate of agents more than "
                    f"{MAX_DELEGATION} levels above it.",
                )
            else:
                if owner.multiagent == "coordinator" and definition.multiagent:
                    owner.report.error(
                        place.line,
                        f"{quote(target)} has `multiagent` itself, which a coordinator's agents "
                        "may not.",
                    )
                delegate = self.agent(definition, levels - 1)
                if isinstance(entry, Reference) and not entry.is_path:
                    delegate = replace(delegate, id=target)
                elif isinstance(entry, Reference) and not delegate.id:
                    delegate = replace(delegate, id=self._locked_id(definition.report.file))
                delegates[definition] = delegate
        return replace(agent, delegates=tuple(delegates.values()), unresolved=tuple(unresolved))

    def _reject_repeats(self, owner: AgentDefinition) -> None:
        """Only the files can tell that an id, two paths or `self` stand for one agent."""
        for key, entries in owner.lists.items():
            seen = {x for x in entries if isinstance(x, AgentDefinition)}
            for entry in (x for x in entries if isinstance(x, Reference)):
                if (definition := self.definition_of(entry)) in seen:
                    message = f"{quote(entry.target)} is an agent that `{key}` has already."
                    owner.report.error(entry.place.line, f"{message} Keep one.")
                elif definition:
                    seen.add(definition)

    def _follow(self, reference: Reference, kind: Kind) -> Resource | None:
        target, (source, line), version = reference
        report = self._report(reference.place)
        found = None if reference.is_path else self._by_id.get(target)
        if found is None:
            if path := self._path_of(reference, Path(source)):
                found = self._from_file(path, reference, kind)
            else:
                report.note(
                    line,
                    f"The {kind} {quote(target)} was not checked: its id is in no file that was "
                    f"given, and in no {LOCK_FILE}.",
                )
        if found and found.kind != kind:
            wrong = f"is {with_article(found.kind)}, not {with_article(kind)}"
            report.error(line, f"{quote(target)} {wrong}.")
            return None
        if found and version and getattr(found.definition, "version", None) != str(version):
            report.note(line, f"The file was checked as it is now. Version {version} may differ.")
        return found

    def _path_of(self, reference: Reference, source: Path) -> Path | None:
        if reference.is_path:
            return beside(source, reference.target)
        return self._locks.above(source).paths.get(reference.target)

    def _from_file(self, path: Path, reference: Reference, kind: Kind) -> Resource | None:
        report, line = self._report(reference.place), reference.place.line
        if not path.is_file():
            tell = report.error if reference.is_path else report.note  # a lock may be stale
            tell(line, f"{quote(reference.target)} leads to {path}, which is not a file.")
            return None
        file = self.read(path, kind)
        resources = [x for x in file.resources if x.kind == kind] or file.resources
        if len(resources) == 1:
            return resources[0]
        if file.report.errors:
            report.note(line, f"{quote(reference.target)} was not checked, as it has errors.")
        elif resources or kind != "vault":
            report.error(line, f"{quote(reference.target)} must define exactly one {kind}.")
        return None

    def _report(self, place: Place) -> Report:
        return self._links.setdefault(place.file, Report(place.file))
