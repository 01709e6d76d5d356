"""Reading the rules, and following their files and the log's, for any number of gates."""

import asyncio
import logging
from dataclasses import dataclass
from time import monotonic, thread_time
from typing import Protocol

from egressgate.files.authority import Authority, open_authority
from egressgate.files.problems import InvalidFile, Problem, UnreadableFile
from egressgate.files.rulebook import Reading, Rulebook, RulebookFiles
from egressgate.files.watch import Watch
from egressgate.gate.journal import describe
from egressgate.log.records import Clock
from egressgate.log.writer import LogWriter
from egressgate.net.trust import read_roots
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun, Settings, reject_misspelt_variables

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
_MAX_POLL_SECONDS = 0.5
_POLL_SHARE = 0.01  # of a core
_OPEN_TO_ALL = (
    "With --report-only, a vault or an unrestricted environment, anyone who can reach the proxy "
    "can reach the internet or use secrets through it"
)


@dataclass
class Brief:
    """All that a gate is built from. It can be sent to another process."""

    settings: Settings
    rulebook: Rulebook
    roots: str
    authority: Authority | None


class Follower(Protocol):
    def enforce(self, rulebook: Rulebook) -> None: ...

    def reopen_log(self) -> None: ...


class Keeper:
    """Raises `InvalidFile` or `CannotRun`."""

    def __init__(
        self,
        settings: Settings,
        *,
        is_exposed: bool,
        insist: bool = True,
        authority: Authority | None = None,
    ) -> None:
        """`is_exposed` says that we listen beyond loopback. If an open policy then lacks
        `allow_client`, only loopback is served; with `insist`, such a policy is an error instead.
        """
        reject_misspelt_variables()
        if settings.vault and settings.inspect is False:
            raise CannotRun("--vault swaps secrets inside TLS, so it cannot go with --no-inspect.")
        self.files = RulebookFiles(settings)
        self.reload_failures = 0
        self.is_stale = False
        """Whether a file, as it is now, has been rejected."""
        self._needs_named_clients = is_exposed and not (settings.allow_client or settings.is_fleet)
        self._insist = insist
        self._said: set[str] = set()
        self._clock = Clock()
        self._watch = Watch(self.files.paths)
        self._watcher: asyncio.Task[None] | None = None

        rulebook, self._first_warnings, _ = self._read(is_first=True)
        roots = read_roots(settings.upstream_ca)
        if settings.opens_tls:
            authority = authority or open_authority(settings.ca_folder)
        self.brief = Brief(settings, rulebook, roots, authority if settings.opens_tls else None)
        self.writer = LogWriter(settings.log)
        self._rotation = Watch(lambda: ["log"], lambda _: self.writer.was_moved())

    def announce(self) -> None:
        """Call this once it is certain that we will serve: it tells the log which rules hold."""
        self._say(self._first_warnings, [])
        self._log(list(self.brief.rulebook.policies.values()))

    def follow(self, follower: Follower) -> None:
        self._follower = follower
        self._watcher = asyncio.create_task(self._poll())

    def hang_up(self) -> None:
        """SIGHUP: reopen the log now, and read the rules again."""
        if self._watcher:
            self._reopen_log()
            self._watch.touch()

    def stop(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def _poll(self) -> None:
        pause = POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                if self._rotation.poll(monotonic()):
                    self._reopen_log()
                self.writer.flush()
                before = thread_time()
                has_changed = self._watch.poll(monotonic())
                pause = (thread_time() - before) / _POLL_SHARE
                pause = min(max(pause, POLL_SECONDS), _MAX_POLL_SECONDS)
                if has_changed:
                    await self._reload()
            except Exception:
                logger.exception("Could not follow a change of files. The last good rules stay.")

    async def _reload(self) -> None:
        try:
            rulebook, warnings, errors = await asyncio.to_thread(self._read, is_first=False)
        except (InvalidFile, CannotRun) as error:
            if isinstance(error, UnreadableFile):
                self._watch.retry(monotonic())
            if self._is_whole():
                self._say([], [str(error)])
            return
        if self.files.has_unread:
            self._watch.retry(monotonic())
        if not self._is_whole():
            return
        before, self.brief.rulebook = self.brief.rulebook, rulebook
        self._say(warnings, list(map(str, errors)))
        if rulebook != before:
            changed = [x for key, x in rulebook.policies.items() if x != before.policies.get(key)]
            ids = self._log(changed)
            self._follower.enforce(rulebook)
            logger.info("Reloaded the rules: %s.", _news(before, rulebook, ids))

    def _is_whole(self) -> bool:
        """If a write began while we read, we may hold half a file. The watch will call again."""
        return all(map(self._watch.is_settled, self.files.shared_paths()))

    def _read(self, *, is_first: bool) -> Reading:
        reading = self.files.read((lambda _: True) if is_first else self._watch.is_settled)
        if self._needs_named_clients and any(x.is_open for x in reading.rulebook.policies.values()):
            if self._insist:
                raise CannotRun(f"{_OPEN_TO_ALL}. Name the sandboxes with --allow-client CIDR.")
            advice = f"{_OPEN_TO_ALL}, so only loopback is served until you name other clients."
            reading.warnings.append(Problem("--allow-client", None, "warning", advice))
        return reading

    def _say(self, warnings: list[Problem], errors: list[str]) -> None:
        """Each is said once, for as long as it holds."""
        for warning in map(str, warnings):
            if warning not in self._said:
                logger.warning("%s", warning)
        if new := [x for x in errors if x not in self._said]:
            self.reload_failures += 1
            logger.error("Not reloaded; the last good rules stay in force.\n%s", "\n".join(new))
        self.is_stale = bool(errors)
        self._said = {*map(str, warnings), *errors}

    def _log(self, policies: list[Policy]) -> list[str]:
        records = [describe(policy, self.brief.settings) for policy in policies]
        for record in records:
            record.ts = self._clock.now()
            self.writer.write(record)
        self.writer.flush()
        return [record.policy for record in records]

    def _reopen_log(self) -> None:
        if self.writer.reopen():
            self._log(list(self.brief.rulebook.policies.values()))
            self._follower.reopen_log()
        elif self.writer.was_moved():
            self._rotation.touch()  # try again


def _news(before: Rulebook, after: Rulebook, ids: list[str]) -> str:
    removed = len(before.policies.keys() - after.policies.keys())
    parts = (
        ids and (f"policy {ids[0]}" if len(ids) == 1 else f"{len(ids):,} new policies"),
        removed and f"{removed:,} removed",
        before.token_keys != after.token_keys and "new token keys",
    )
    return ", ".join(part for part in parts if isinstance(part, str))
