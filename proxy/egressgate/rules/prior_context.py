"""Which URLs each thread of a session has been shown, and by what.

`web_fetch` takes only a URL that came from outside the model, so that the model cannot write data
into one. `History.take` is the table of what counts. Each URL is kept with its sources, and
`url_sources` is applied when it is asked for, so an update also covers what came before it.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from egressgate.rules import events
from egressgate.rules.agent import Agent, UrlSources
from egressgate.rules.links import PageKey, find_pages, key_of
from egressgate.rules.thread import Thread

PAGES_KEPT = 20  # the API keeps a page's links "for a while"; we, for so many fetches
MAX_LINKS = 10_000  # of one page, which a stranger wrote

type ThreadId = str | None
"""A thread's id, or None for the session's own."""


class Source(NamedTuple):
    kind: Literal["user_input", "client_tool_results", "server_tool_results"]
    tool: str = ""

    def counts_for(self, thread: Thread) -> bool:
        """Like its lists, the `url_sources` of all a thread's agents hold at once."""
        return all(self._is_in(agent.web_fetch.url_sources) for agent in thread.agents)

    def _is_in(self, sources: UrlSources) -> bool:
        if self.kind == "client_tool_results":
            return sources.client_tool_results.admits(self.tool)
        if self.kind == "server_tool_results":
            return sources.server_tool_results.admits(self.tool)
        return sources.user_input


USER = Source("user_input")
SEARCH = Source("server_tool_results", "web_search")
PAGE = Source("server_tool_results", "web_fetch")


class PriorContext:
    """What one thread has been shown."""

    def __init__(self) -> None:
        self._lasting: dict[Source, set[PageKey]] = defaultdict(set)
        self._pages: deque[frozenset[PageKey]] = deque(maxlen=PAGES_KEPT)

    def add(self, source: Source, keys: Iterable[PageKey]) -> None:
        if source == PAGE:
            if (links := frozenset(keys)) in self._pages:
                self._pages.remove(links)
            self._pages.append(links)
        else:
            self._lasting[source].update(keys)

    def sources_of(self, key: PageKey) -> frozenset[Source]:
        sources = [source for source, keys in self._lasting.items() if key in keys]
        return frozenset([*sources, PAGE] if any(key in x for x in self._pages) else sources)


class History:
    """A session's threads. `counts` says whether a thread's `url_sources` admit a source.

    `stand_ins` names the custom tools whose results are to be read as a web tool's.
    """

    def __init__(
        self,
        counts: Callable[[ThreadId, Source], bool] = lambda *_: True,
        stand_ins: Mapping[str, Source] | None = None,
    ) -> None:
        self._counts = counts
        self._stand_ins = stand_ins or {}
        self._contexts: dict[ThreadId, PriorContext] = defaultdict(PriorContext)
        self._lineages: dict[ThreadId, tuple[str, ...]] = {None: ()}
        self._calls: dict[tuple[bool, str], tuple[ThreadId, Source]] = {}

    def sources_of(self, key: PageKey, thread: ThreadId = None) -> frozenset[Source]:
        context = self._contexts.get(thread)
        return context.sources_of(key) if context else frozenset()

    def has_shown(self, key: PageKey, thread: ThreadId = None) -> bool:
        return any(self._counts(thread, source) for source in self.sources_of(key, thread))

    def lineage(self, thread: ThreadId) -> tuple[str, ...] | None:
        """The names of a thread's agent and of its callers, short of the session's own."""
        return self._lineages.get(thread)

    def take(self, event: events.Event, stream: ThreadId = None) -> None:
        """Take an event from a thread's stream. Another thread's, posted there, names its own."""
        thread = event.session_thread_id or stream
        match event:
            case events.UserMessage():
                self.add(thread, USER, _pages_in(event.texts()))
            case events.Outcome():
                self.add(thread, USER, find_pages(event.description, bare=True))
            case events.ToolUse(id=str(call), name="web_search" | "web_fetch" as name):
                self._calls[False, call] = thread, Source("server_tool_results", name)
            case events.CustomToolUse(id=str(call), name=name):
                source = self._stand_ins.get(name) or Source("client_tool_results", name)
                self._calls[True, call] = thread, source
            case events.ToolResult() | events.CustomToolResult():
                is_custom = isinstance(event, events.CustomToolResult)
                if called := self._calls.pop((is_custom, event.use_id), None):
                    self.take_result(event, *called)
            case events.ThreadCreated():
                self._name(event.session_thread_id, event.agent_name, stream)
            case events.MessageSent():
                receiver = event.to_session_thread_id if event.to_agent_name else None
                if event.to_agent_name:
                    self._name(receiver, event.to_agent_name, thread)
                self._pass_on(event.texts(), thread, receiver)
            case events.MessageReceived():
                sender = event.from_session_thread_id if event.from_agent_name else None
                self._pass_on(event.texts(), sender, thread)

    def take_result(self, result: events.Result, thread: ThreadId, source: Source) -> None:
        if result.is_error:
            return
        texts = result.texts(documents=True)
        if source == PAGE:
            self.add(thread, source, links_in("\n".join(texts)))
            return
        self.add(thread, source, filter(None, map(key_of, result.addresses())))
        if source != SEARCH:
            self.add(thread, source, _pages_in(texts))

    def add(self, thread: ThreadId, source: Source, keys: Iterable[PageKey]) -> None:
        self._contexts[thread].add(source, keys)

    def _name(self, thread: ThreadId, agent: str, caller: ThreadId) -> None:
        self._lineages.setdefault(
            thread, tuple(dict.fromkeys((agent, *(self.lineage(caller) or ()))))
        )

    def _pass_on(self, texts: Iterable[str], sender: ThreadId, receiver: ThreadId) -> None:
        """A URL from another agent counts only as that agent got it."""
        passed: dict[Source, list[PageKey]] = defaultdict(list)
        for key in _pages_in(texts):
            for source in self.sources_of(key, sender):
                if self._counts(sender, source):
                    passed[source].append(key)
        for source, keys in passed.items():
            self.add(receiver, source, keys)


def thread_of(session_agent: Agent, lineage: tuple[str, ...] | None) -> Thread | None:
    """None if it may run a predefined agent whose lists we do not have, or either of two.

    Events give an agent's name and not its id, and names need not be unique.
    """
    thread = Thread((session_agent,))
    if lineage is None:
        return None if session_agent.delegates or session_agent.unresolved else thread
    for name in reversed(lineage):
        rosters = ([x for x in agent.delegates if x.name == name] for agent in thread.agents)
        if named := next(filter(None, rosters), None):
            if len(named) > 1:
                return None
            thread = thread.start(named[0])
        elif name != session_agent.name and any(agent.unresolved for agent in thread.agents):
            return None
    return thread


def links_in(page: str) -> set[PageKey]:
    return set(find_pages(page, bare=False, most=MAX_LINKS))


def _pages_in(texts: Iterable[str]) -> set[PageKey]:
    return {key for text in texts for key in find_pages(text, bare=True)}
