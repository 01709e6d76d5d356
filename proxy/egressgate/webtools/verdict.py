"""What the rules say of a URL, in the order that they are asked."""

from collections.abc import Callable

from msgspec import Struct

from egressgate.rules.agent import ToolName
from egressgate.rules.host import Host
from egressgate.rules.links import MAX_LENGTH, InvalidUrl, PageKey, parse_url
from egressgate.rules.policy import Policy
from egressgate.rules.thread import Thread
from egressgate.rules.web import WebRules, split_url


class UrlVerdict(Struct, frozen=True, gc=False):
    host: Host | None
    allowed: bool
    reason: str
    rule: str | None = None
    code: str | None = None
    """The API's error code for a refused fetch."""
    message: str | None = None
    """What the model is told after the code."""

    def __bool__(self) -> bool:
        return self.allowed


def private_address(host: Host) -> UrlVerdict:
    return _refusal(host, "private_dest_ip", f"{host} has no public address.")


def judge_url(
    tool: ToolName,
    url: object,
    policy: Policy,
    rules: WebRules,
    thread: Thread | None,
    has_shown: Callable[[PageKey], bool] | None = None,
) -> UrlVerdict:
    """Without `has_shown`, prior context is not asked: as for a redirect, or a search result."""
    if not isinstance(url, str):
        return _refusal(None, "invalid_url", "`url` has to be a string.", "invalid_tool_input")
    try:
        parsed = parse_url(url)
    except InvalidUrl as error:
        code = "url_too_long" if len(url) > MAX_LENGTH else "invalid_tool_input"
        return _refusal(split_url(url)[0], "invalid_url", f"The URL is not valid: {error}.", code)
    host = parsed.host
    if thread is None:
        message = "The lists of this thread's agent are not known."
        return _refusal(host, "unknown_agent", message, "unavailable")
    if not (listed := rules.judge(tool, thread, str(parsed))):
        message = (listed.text or "").removeprefix(f"{listed.code}: ")
        return UrlVerdict(host, False, listed.reason, listed.rule, listed.code, message)
    if (own := policy.judge(host)).reason == "blocklisted":
        message = f"{host} is on the blocklist."
        return UrlVerdict(host, False, own.reason, own.rule, "url_not_allowed", message)
    if policy.addresses.always_refuses(host):
        return private_address(host)
    if has_shown and not has_shown(parsed.key):
        message = (
            "Only a URL that the user, a search, a recently fetched page or a custom tool has "
            "given can be fetched."
        )
        return _refusal(host, "url_not_in_prior_context", message, "url_not_in_prior_context")
    return UrlVerdict(host, True, listed.reason, listed.rule)


def _refusal(
    host: Host | None, reason: str, message: str, code: str = "url_not_allowed"
) -> UrlVerdict:
    return UrlVerdict(host, False, reason, None, code, message)
