"""A gate's life: built from the settings, kept in step with its files, and shut down."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

from egressgate.files.policy import load_policy
from egressgate.files.problems import InvalidFile, Problem, UnreadableFile
from egressgate.files.watch import Watch, fingerprint
from egressgate.gate.clients import Clients
from egressgate.gate.gate import Gate
from egressgate.gate.journal import Journal, describe
from egressgate.gate.resolver import Resolver
from egressgate.log.records import PolicyRecord
from egressgate.log.writer import LogWriter
from egressgate.net.trust import read_roots
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun, Settings, reject_misspelt_variables

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
_OPEN_TO_ALL = (
    "With --report-only or an unrestricted environment, anyone who can reach the proxy can reach "
    "the internet through it"
)


class Service:
    """Needs a running loop. Raises `InvalidFile` or `CannotRun`."""

    def __init__(self, settings: Settings, *, is_exposed: bool, insist: bool) -> None:
        """`is_exposed` says that we listen beyond loopback. If an open policy then lacks
        `allow_client`, only loopback is served; with `insist`, such a policy is an error instead.
        """
        reject_misspelt_variables()
        self.settings = settings
        self._needs_named_clients = is_exposed and not settings.allow_client
        self._insist = insist
        self._last_error = ""
        paths = list(filter(None, (settings.config, settings.blocklist, settings.package_hosts)))
        self._files = Watch(lambda: [fingerprint(path) for path in paths])

        policy, record, self._warnings = self._load(None)
        self.roots = read_roots(settings.upstream_ca)
        resolver = Resolver(policy.addresses, settings.resolver)
        self._writer = LogWriter(settings.log)
        self._rotation = Watch(self._writer.was_moved)
        self.gate = Gate(
            policy, Journal(self._writer, record), resolver, Clients(settings.allow_client)
        )

    def start(self) -> None:
        """Call this once it is certain that we will serve: it tells the log which rules hold."""
        self._announce(self._warnings)
        self._watcher = asyncio.create_task(self._watch())

    def hang_up(self) -> None:
        """SIGHUP: reopen the log now, and read the policy again."""
        self._reopen_log()
        self._files.touch()

    async def drain(self, seconds: float, give_up: Callable[[], bool]) -> None:
        """Give open transfers a moment to finish."""
        deadline = monotonic() + seconds
        while self.gate.is_busy and monotonic() < deadline and not give_up():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def stop(self) -> None:
        """Cut and log whatever is still open."""
        self._watcher.cancel()
        await self.gate.shut()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if self._rotation.poll(monotonic()):
                    self._reopen_log()
                self._writer.flush()
                if self._files.poll(monotonic()):
                    await self._reload()
            except Exception:
                logger.exception("Could not follow a change of files. The last good rules stay.")

    async def _reload(self) -> None:
        try:
            policy, record, warnings = await asyncio.to_thread(self._load, self.gate.policy)
        except (InvalidFile, CannotRun) as error:
            if isinstance(error, UnreadableFile):
                self._files.touch()  # it may pass by itself, as a shortage of descriptors does
            if self._files.is_unchanged() and str(error) != self._last_error:
                self._last_error = str(error)
                logger.error("Not reloaded; the last good rules stay in force.\n%s", error)
            return
        self._last_error = ""
        # If a write began while we read, we may hold half a file. The watch will call again.
        if self._files.is_unchanged() and record.policy != self.gate.journal.policy.policy:
            self.gate.journal.policy = record
            self._announce(warnings)
            self.gate.enforce(policy)
            logger.info("Reloaded the rules: policy %s.", record.policy)

    def _load(self, previous: Policy | None) -> tuple[Policy, PolicyRecord, list[Problem]]:
        policy, warnings = load_policy(self.settings, previous=previous)
        if policy.is_open and self._needs_named_clients:
            if self._insist:
                raise CannotRun(f"{_OPEN_TO_ALL}. Name the sandboxes with --allow-client CIDR.")
            advice = f"{_OPEN_TO_ALL}, so only loopback is served until you name other clients."
            warnings.append(Problem("--allow-client", None, "warning", advice))
        record = describe(policy, with_package_hosts=self.settings.package_hosts is not None)
        return policy, record, warnings

    def _announce(self, warnings: list[Problem]) -> None:
        for warning in warnings:
            logger.warning("%s", warning)
        self.gate.journal.announce_policy()

    def _reopen_log(self) -> None:
        self._writer.flush()
        if self._writer.reopen():
            self.gate.journal.announce_policy()
        elif self._writer.was_moved():
            self._rotation.touch()  # try again
