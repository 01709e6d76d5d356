"""One session's web tools: its events in, verdicts and pages out."""

import math
import ssl
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from egressgate.files.agent import agent_from_dict, load_agent, update_agent
from egressgate.net.trust import read_roots
from egressgate.rules import events
from egressgate.rules.agent import Agent, ToolName
from egressgate.rules.links import key_of
from egressgate.rules.policy import Policy
from egressgate.rules.prior_context import (
    PAGE,
    SEARCH,
    History,
    Source,
    ThreadId,
    links_in,
    thread_of,
)
from egressgate.rules.thread import UNLISTED_THREAD, Thread
from egressgate.rules.web import WebRules
from egressgate.settings import OPTIONS
from egressgate.webtools.fetch import Fetcher, port_of
from egressgate.webtools.journal import Journal
from egressgate.webtools.results import FetchError, ToolResult
from egressgate.webtools.transport import Transport
from egressgate.webtools.verdict import UrlVerdict, judge_url

type _Path = str | PathLike[str]


class WebSession:
    """Runs `web_fetch` and filters `web_search` by an environment's and an agent's rules.

    `agent` is a file's path, or the API's object for it; without one, the tools have no lists.
    `fetch_tool` and `search_tool` name the custom tools that stand in for the built-in ones.
    The other keywords are for `fetch`. Python's threads may share a session.
    """

    def __init__(
        self,
        policy: Policy,
        agent: object = None,
        *,
        fetch_tool: str | None = None,
        search_tool: str | None = None,
        log: _Path | None = None,
        sandbox: str | None = None,
        timeout: float = 30,
        max_bytes: int = 10 * 1024 * 1024,
        resolver: str | Iterable[str] = (),
        upstream_ca: _Path | None = None,
        trust_env: bool = False,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError("The first argument is a Policy. Get one from egressgate.load(path).")
        if not (0 < timeout < threading.TIMEOUT_MAX and 0 < max_bytes < math.inf):
            raise ValueError("`timeout` and `max_bytes` are finite numbers above 0.")
        self._policy, self._rules = policy, WebRules(policy.networking)
        self._fetch_tool, self._search_tool = fetch_tool, search_tool
        self._agent = UNLISTED_THREAD.agent if agent is None else _read_agent(agent)
        self._is_known = True
        self._threads: dict[ThreadId, Thread | None] = {}
        stand_ins = {name: x for name, x in ((fetch_tool, PAGE), (search_tool, SEARCH)) if name}
        self._history = History(self._counts, stand_ins)
        self._seen: set[str] = set()
        self._lock = threading.RLock()
        self._journal = Journal(None if log is None else Path(log), policy, sandbox)
        roots = read_roots(None if upstream_ca is None else Path(upstream_ca))
        transport = Transport(partial(_tls, roots), int(max_bytes), trust_env)
        parse = next(option.parse for option in OPTIONS if option.name == "resolver")
        servers = tuple(map(parse, [resolver] if isinstance(resolver, str) else resolver))
        self._fetcher = Fetcher(self._journal, transport, policy.addresses, servers, timeout)

    def feed(self, event: object, *, thread: str | None = None) -> None:
        """Take the next event of the session's stream, or of this thread's.

        One that has come before is skipped. Raises `InvalidEvent`, or `InvalidFile` as `update`.
        """
        parsed = events.parse_event(_plain(event))
        with self._lock:
            if parsed is None or parsed.id in self._seen:
                return
            if isinstance(parsed, events.Updated) and parsed.agent is not None:
                self.update(parsed.agent)
            self._history.take(parsed, thread)
            if isinstance(parsed, events.ThreadCreated | events.MessageSent):
                self._threads = {}
            if parsed.id:
                self._seen.add(parsed.id)

    def update(self, agent: object) -> None:
        """Take the session's agent anew, or just its `{"tools": [...]}`. Delegates keep theirs.

        Raises `InvalidFile`, and then refuses everything until an update succeeds.
        """
        with self._lock:
            self._threads, self._is_known = {}, False
            fields = _plain(agent)
            is_whole = isinstance(fields, dict) and fields.get("multiagent")
            self._agent = agent_from_dict(fields) if is_whole else update_agent(self._agent, fields)
            self._is_known = True

    def judge(self, url: str, *, thread: str | None = None) -> UrlVerdict:
        """Would a fetch pass? Nothing is looked up or logged."""
        with self._lock:
            has_shown = partial(self._history.has_shown, thread=thread)
            return judge_url(
                "web_fetch", url, self._policy, self._rules, self._thread(thread), has_shown
            )

    def fetch(self, url: str, *, thread: str | None = None) -> ToolResult:
        """Fetch a page. No URL and no reply makes it raise: a failure has `is_error`."""
        with self._lock:
            verdict, lists = self.judge(url, thread=thread), self._thread(thread)
        judge_redirect = partial(self._judge_host, "web_fetch", thread)
        try:
            page = self._fetcher.fetch(
                url, verdict, judge_redirect, lists.max_content_tokens if lists else None
            )
        except FetchError as error:
            return error.result
        if page["source"]["type"] == "text":
            links = links_in(page["source"]["data"])
            with self._lock:
                self._history.add(thread, PAGE, links)
        return {"content": [page], "is_error": False}

    def answer(self, event: object, *, thread: str | None = None) -> dict[str, Any]:
        """Fetch the `url` of an `agent.custom_tool_use` event, and give the event to send back."""
        use = events.parse_event(_plain(event))
        if not (isinstance(use, events.CustomToolUse) and use.id):
            raise events.InvalidEvent("Only an agent.custom_tool_use event with an id is answered.")
        url: Any = use.input.get("url")
        if use.evaluated_permission == "deny":
            result = FetchError("unavailable", "Permission for this call was denied.").result
        else:
            result = self.fetch(url, thread=use.session_thread_id or thread)
        return {"type": "user.custom_tool_result", "custom_tool_use_id": use.id, **result}

    def filter_search[T](self, results: Iterable[T], *, thread: str | None = None) -> list[T]:
        """The results that the thread may see, which it may then fetch. If the log fails, none.

        A result is a URL, or has one as its `url` or `source`.
        """
        if isinstance(results, str | Mapping):
            raise TypeError("Give a list of search results.")
        kept: list[T] = []
        records, keys = [], []
        for result in results:
            url = result if isinstance(result, str) else events.address_of(result)
            if url is None:
                raise TypeError("A search result is a URL, or has one as its `url` or `source`.")
            if verdict := self._judge_host("web_search", thread, url):
                kept.append(result)
                keys.append(key_of(url))
            records.append(self._journal.decision("web_search", verdict, port_of(url)))
        if not self._journal.write(*records):
            return []
        with self._lock:
            self._history.add(thread, SEARCH, filter(None, keys))
        return kept

    def _judge_host(self, tool: ToolName, thread: ThreadId, url: str) -> UrlVerdict:
        return judge_url(tool, url, self._policy, self._rules, self._thread(thread))

    def _counts(self, thread_id: ThreadId, source: Source) -> bool:
        thread = self._thread(thread_id)
        return thread is not None and source.counts_for(thread)

    def _thread(self, thread_id: ThreadId) -> Thread | None:
        with self._lock:
            if self._is_known and thread_id not in self._threads:
                thread = thread_of(self._agent, self._history.lineage(thread_id))
                self._threads[thread_id] = thread and self._with_stand_ins(thread)
            return self._threads.get(thread_id)

    def _with_stand_ins(self, thread: Thread) -> Thread:
        """An agent that has our custom tool will have turned the built-in one off."""
        agent, *callers = thread.agents
        if self._fetch_tool in agent.custom_tools:
            agent = replace(agent, web_fetch=replace(agent.web_fetch, enabled=True))
        if self._search_tool in agent.custom_tools:
            agent = replace(agent, web_search=replace(agent.web_search, enabled=True))
        return Thread((agent, *callers))


def _plain(value: object) -> object:
    """The JSON form of one of the SDK's objects, or of a mapping."""
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json", warnings=False)
    return dict(value) if isinstance(value, Mapping) else value


def _read_agent(agent: object) -> Agent:
    if isinstance(agent, str | PathLike):
        return load_agent(Path(agent))[0]
    return agent_from_dict(agent)


@lru_cache(maxsize=4)
def _tls(roots: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=roots)
