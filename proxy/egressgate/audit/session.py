"""What a session's events tell, besides the hosts that were tried."""

from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from egressgate.audit.exports import Export
from egressgate.audit.times import NO_FIRST, NO_LAST, stamp
from egressgate.files.problems import quote
from egressgate.rules.events import Failure
from egressgate.words import count, some


class ErrorRow(Struct):
    """`session.error` events that are alike."""

    type: str
    subject: str | None
    """An MCP server's name, or a credential's id."""
    host: str | None
    message: str
    count: int
    first_seen: str
    last_seen: str


@dataclass
class SessionFacts:
    export: Export
    failures: dict[tuple[Failure, str | None], list[datetime | None]] = field(default_factory=dict)
    """When each error came, by the error and its MCP server's host."""
    searches: int = 0
    empty_searches: int = 0
    unanswered: int = 0
    uncoded: int = 0
    unclear: int = 0
    orphans: int = 0
    undated: int = 0
    agent_problem: str | None = None
    unknown_servers: set[str] = field(default_factory=set)

    def errors(self) -> list[ErrorRow]:
        return [
            ErrorRow(
                type=failure.type,
                subject=failure.mcp_server_name or failure.credential_id,
                host=host,
                message=failure.message,
                count=len(times),
                first_seen=stamp(min(filter(None, times), default=NO_FIRST)),
                last_seen=stamp(max(filter(None, times), default=NO_LAST)),
            )
            for (failure, host), times in self.failures.items()
        ]

    def notes(self) -> list[str]:
        """A sentence for each way in which the events are not whole."""
        export = self.export
        servers = some([quote(name) for name in sorted(self.unknown_servers)])
        unknown = "so the verdict is unknown."
        notes = {
            "There are no events.": not export.total,
            f"Could not read {count(export.unreadable, 'event')}. The first is at "
            f"{export.first_problem}": export.unreadable,
            "Every page of events has a `next_page`, so the last is missing.": (
                export.has_pages and not export.has_last_page
            ),
            f"{count(export.repeated, 'event')} came again, and counted once.": export.repeated,
            f"{count(self.unanswered, 'call')} had no result, {unknown}": self.unanswered,
            f"{count(self.uncoded, 'call')} failed without a known code, {unknown}": self.uncoded,
            f"{count(self.unclear, 'search result')} had addresses in an unknown form, so hosts "
            "may be missing.": self.unclear,
            f"{count(self.orphans, 'result')} had no call, so hosts may be missing.": self.orphans,
            f"{count(self.undated, 'call')} had no time, and counted in any period.": self.undated,
            f"An agent in the events was skipped: {self.agent_problem}": self.agent_problem,
            f"The events do not give the host of MCP server {servers}. Add --agent FILE.": servers,
        }
        return [note for note, applies in notes.items() if applies]
