"""A session's calls of the web tools and MCP, as attempts on hosts.

A fetch is one attempt, and so is each result of a search and each call of an MCP tool. A verdict
is the one that the call's result shows. A call and its result are joined in any order.
"""

from collections.abc import Iterator
from functools import lru_cache

from egressgate.audit.exports import Export
from egressgate.audit.replay import OtherRules, ruling_of
from egressgate.audit.session import SessionFacts
from egressgate.audit.times import NO_FIRST, NO_LAST
from egressgate.audit.traffic import NO_HOST, Result, Ruling, Tally, Traffic
from egressgate.files.agent import agent_from_dict
from egressgate.files.problems import InvalidFile
from egressgate.rules import events
from egressgate.rules.agent import WEB_TOOLS, Agent
from egressgate.rules.host import Host, InvalidHost, format_authority, parse_target
from egressgate.rules.links import key_of
from egressgate.rules.prior_context import History, ThreadId, thread_of
from egressgate.rules.thread import UNLISTED_THREAD, Thread, threads_of, under

_BY_RULES = {"url_not_allowed", "url_not_in_prior_context"}
_REFUSALS = {*_BY_RULES, "permission_denied", "invalid_tool_input", "url_too_long"}
_RESULTS: dict[str, Result] = {
    **dict.fromkeys(_REFUSALS, "denied"),
    **dict.fromkeys(("unknown_error", "no_result"), "unknown"),
}
_SUCCESS = {"web_fetch": "fetched", "web_search": "search_result", "mcp": "called"}


def add_calls(traffic: Traffic, export: Export, other: OtherRules | None) -> SessionFacts:
    calls = _Calls(traffic, export, other)
    traffic.add_attempts(calls.attempts())
    return calls.facts


class _Calls:
    def __init__(self, traffic: Traffic, export: Export, other: OtherRules | None) -> None:
        self.facts = SessionFacts(export)
        self._covers, self._events, self._other = traffic.covers, export.events, other
        self._streams = export.streams
        self._results = {
            x.use_id: x
            for x in export.events
            if isinstance(x, events.ToolResult | events.McpToolResult)
        }
        self._declined = {
            x.tool_use_id
            for x in export.events
            if isinstance(x, events.Confirmation) and x.result == "deny"
        }
        self._has_input = any(
            isinstance(x, events.UserMessage | events.Outcome) for x in export.events
        )
        self._history = History()
        created = {x.session_thread_id for x in export.events if type(x) is events.ThreadCreated}
        for thread, name in export.agents.items():
            if thread not in created:  # its caller's events are missing
                self._history.take(events.ThreadCreated(session_thread_id=thread, agent_name=name))
        self._threads: dict[tuple[str, ...] | None, Thread | None] = {}
        self._servers: dict[tuple[str | None, str], Host] = {}
        self._agent = other.agent if other else None
        if self._agent:
            self._learn_servers(self._agent)

    def attempts(self) -> Iterator[Tally]:
        for event in self._events:
            if self._other or isinstance(event, events.ThreadCreated):
                # Finding URLs is most of the work of a replay.
                self._history.take(event, self._streams.get(event.id))
            if isinstance(event, events.Updated) and event.agent:
                self._update(event.agent)
            elif isinstance(event, events.Use):
                result = self._results.pop(event.id or "", None)
                yield from self._call(event, result) if self._is_in_period(event) else ()
            elif isinstance(event, events.SessionError) and self._is_in_period(event):
                server = event.error.mcp_server_name
                key = event.error, self._server_host(server, None) if server else None
                self.facts.failures.setdefault(key, []).append(event.processed_at)
        self.facts.orphans = len(self._results)

    def _is_in_period(self, event: events.Event) -> bool:
        return event.processed_at is None or self._covers(event.processed_at)

    def _call(self, use: events.Use, result: events.Result | None) -> Iterator[Tally]:
        if isinstance(use, events.McpToolUse):
            via = "mcp"
        elif isinstance(use, events.ToolUse) and use.name in WEB_TOOLS:
            via = use.name
        else:
            return
        reason = self._reason(via, use, result)
        self.facts.undated += use.processed_at is None
        self.facts.unanswered += reason == "no_result"
        self.facts.uncoded += reason == "unknown_error"
        for url, name in self._targets(via, use, result, reason):
            host, port = _authority(url)
            yield Tally(
                host=host or name,
                first_seen=use.processed_at or NO_FIRST,
                last_seen=use.processed_at or NO_LAST,
                result=_RESULTS.get(reason, "allowed"),
                reason=reason,
                port=port,
                via=via,
                replayed=self._replay(via, url, reason, self._thread_of(use)) if host else None,
                attempts=1,
                id=use.id,
            )

    def _reason(self, via: str, use: events.Use, result: events.Result | None) -> str:
        if use.evaluated_permission == "deny" or use.id in self._declined:
            return "permission_denied"
        if result is None:
            return "no_result"
        if not result.is_error:
            return _SUCCESS[via]
        if via == "mcp":
            return "failed"  # the server writes its own errors, so a code in one means nothing
        return result.error_code or "unknown_error"

    def _thread_of(self, use: events.Use) -> ThreadId:
        return use.session_thread_id or self._streams.get(use.id)

    def _targets(
        self, via: str, use: events.Use, result: events.Result | None, reason: str
    ) -> list[tuple[str, str]]:
        """Each one's URL, and what to call it if that holds no host."""
        if isinstance(use, events.McpToolUse):
            host = self._server_host(use.mcp_server_name, self._thread_of(use))
            if host is None:
                self.facts.unknown_servers.add(use.mcp_server_name)
            return [(format_authority(host or "", None), f"(MCP server {use.mcp_server_name})")]
        if via == "web_fetch":
            url = use.input.get("url")
            return [(url if isinstance(url, str) else "", NO_HOST)]
        if result is None or reason != _SUCCESS[via]:
            return [("", NO_HOST)]
        found = [(url, NO_HOST) for url in result.addresses()]
        self.facts.searches += 1
        if not found and any("://" in text for text in result.texts(documents=True)):
            self.facts.unclear += 1
        elif not found:
            self.facts.empty_searches += 1
        return found

    def _update(self, definition: dict[str, object]) -> None:
        try:
            agent = agent_from_dict(definition)
        except InvalidFile as invalid:
            self.facts.agent_problem = invalid.problems[0].message
            return
        self._learn_servers(agent)
        if not (self._other and self._other.agent):
            self._agent, self._threads = agent, {}

    def _learn_servers(self, session_agent: Agent) -> None:
        """Two agents may give one name to different servers. The session's own is the default."""
        for agent in reversed([thread.agent for thread in threads_of(session_agent)]):
            for server in agent.mcp_servers:
                self._servers[agent.name, server.name] = server.host
                self._servers[None, server.name] = server.host

    def _server_host(self, name: str, thread: ThreadId) -> Host | None:
        lineage = self._history.lineage(thread)
        own = self._servers.get((lineage[0], name)) if lineage else None
        return own or self._servers.get((None, name))

    def _replay(self, via: str, url: str, reason: str, thread_id: ThreadId) -> Ruling | None:
        """None leaves the verdict as it was: a refusal is lifted only if all rules are known."""
        other = self._other
        if other is None or reason in _REFUSALS - _BY_RULES:
            return None
        if via == "mcp":
            return ruling_of(other.web.mcp(url)) if other.policy else None
        own = self._thread(thread_id)
        thread = own or (under(self._agent) if self._agent else UNLISTED_THREAD)
        if reason not in _RESULTS and not other.agent:
            thread = UNLISTED_THREAD  # it passed the lists of its time, which may have changed
        judge = other.web.fetch if via == "web_fetch" else other.web.search
        ruling = ruling_of(judge(thread, url))
        if via == "web_search" or not ruling.allowed:
            return ruling

        key = key_of(url)
        sources = self._history.sources_of(key, thread_id) if key else frozenset()
        is_shown = any(source.counts_for(thread) for source in sources)
        if sources and not is_shown:
            return Ruling(False, "url_not_in_prior_context")
        # Without the user's messages, the events cannot tell that a URL was never shown.
        may_pass = is_shown or (reason == "url_not_allowed" and not self._has_input)
        return ruling if own and other.policy and may_pass else None

    def _thread(self, thread_id: ThreadId) -> Thread | None:
        lineage = self._history.lineage(thread_id)
        if self._agent and lineage not in self._threads:
            self._threads[lineage] = thread_of(self._agent, lineage)
        return self._threads.get(lineage)


@lru_cache(maxsize=4096)
def _authority(url: str) -> tuple[Host | None, int | None]:
    try:
        return parse_target(url)
    except InvalidHost:
        return None, None
