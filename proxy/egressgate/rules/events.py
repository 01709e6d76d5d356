"""The session events that concern the web tools and MCP, with just the fields that we read.

An event that has yet to be sent has no `id` or `processed_at`, so both are optional.
"""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

# The API's codes for a failed fetch or search. A result gives its code in its text.
ERROR_CODES = (
    "invalid_tool_input",
    "url_too_long",
    "url_not_allowed",
    "url_not_in_prior_context",
    "url_not_accessible",
    "unsupported_content_type",
    "too_many_requests",
    "max_uses_exceeded",
    "unavailable",
    "content_too_large",
    "query_too_long",
    "request_too_large",
)
_ERROR_CODE = re.compile(rf"(?<![\w/=.-])(?:{'|'.join(ERROR_CODES)})\b")


class InvalidEvent(ValueError):
    """An event lacks a field that we need, or has one of the wrong type."""


class DocumentSource(Struct, gc=False):
    type: str
    data: str | None = None


class Block(Struct, gc=False):
    type: str
    text: str | None = None
    source: str | DocumentSource | None = None
    """A search result's address, or what a document or an image holds."""
    content: list[Block] | str | None = None
    """A search result's excerpts."""


class Event(Struct, kw_only=True, gc=False):
    id: str | None = None
    processed_at: Annotated[datetime, Meta(tz=True)] | None = None
    session_thread_id: str | None = None


class _WithContent(Event, kw_only=True):
    content: list[Block] | str | None = None

    def texts(self, *, documents: bool = False) -> Iterator[str]:
        """Its text blocks; and if asked, its excerpts and plain-text documents, but no PDF."""
        if isinstance(self.content, str):
            yield self.content
        for block in self.blocks:
            if block.type == "text" and block.text:
                yield block.text
            elif documents and block.type == "document":
                source = block.source
                if isinstance(source, DocumentSource) and source.type == "text" and source.data:
                    yield source.data
            elif documents and block.type == "search_result" and isinstance(block.content, list):
                yield from (x.text for x in block.content if x.text)

    @property
    def blocks(self) -> list[Block]:
        return self.content if isinstance(self.content, list) else []


class UserMessage(_WithContent):
    pass


class Outcome(Event, kw_only=True):
    description: str


class Use(Event, kw_only=True):
    name: str
    input: dict[str, Any]
    evaluated_permission: str | None = None


class ToolUse(Use):
    pass


class CustomToolUse(Use):
    pass


class McpToolUse(Use, kw_only=True):
    mcp_server_name: str


class Result(_WithContent, kw_only=True):
    use_id: str
    is_error: bool | None = None

    @property
    def error_code(self) -> str | None:
        found = _ERROR_CODE.search(" ".join(self.texts())) if self.is_error else None
        return found[0] if found else None

    def addresses(self) -> Iterator[str]:
        """Those of its search results, which are blocks, or a JSON list in its text."""
        for block in self.blocks:
            if block.type == "search_result" and isinstance(block.source, str):
                yield block.source
        for text in self.texts():
            try:
                results = json.loads(text)
            except ValueError, RecursionError:
                continue
            yield from filter(None, map(address_of, results if type(results) is list else ()))


class ToolResult(Result, kw_only=True):
    use_id: str = msgspec.field(name="tool_use_id")


class CustomToolResult(Result, kw_only=True):
    use_id: str = msgspec.field(name="custom_tool_use_id")


class McpToolResult(Result, kw_only=True):
    use_id: str = msgspec.field(name="mcp_tool_use_id")


class Confirmation(Event, kw_only=True):
    tool_use_id: str
    result: str


class ThreadCreated(Event, kw_only=True):
    session_thread_id: str
    agent_name: str


class MessageSent(_WithContent, kw_only=True):
    to_session_thread_id: str
    to_agent_name: str | None = None
    """Absent for the session's own agent."""


class MessageReceived(_WithContent, kw_only=True):
    from_session_thread_id: str
    from_agent_name: str | None = None
    """Absent for the session's own agent."""


class Updated(Event, kw_only=True):
    agent: dict[str, Any] | None = None


class Failure(Struct, frozen=True, gc=False):
    type: str
    message: str = ""
    mcp_server_name: str | None = None
    credential_id: str | None = None


class SessionError(Event, kw_only=True):
    error: Failure


TYPES: dict[str, type[Event]] = {
    "user.message": UserMessage,
    "user.define_outcome": Outcome,
    "user.tool_confirmation": Confirmation,
    "user.custom_tool_result": CustomToolResult,
    "agent.tool_use": ToolUse,
    "agent.tool_result": ToolResult,
    "agent.custom_tool_use": CustomToolUse,
    "agent.mcp_tool_use": McpToolUse,
    "agent.mcp_tool_result": McpToolResult,
    "agent.thread_message_sent": MessageSent,
    "agent.thread_message_received": MessageReceived,
    "session.thread_created": ThreadCreated,
    "session.updated": Updated,
    "session.error": SessionError,
}


def parse_event(value: object) -> Event | None:
    """Read an event's JSON object. None stands for a type that does not concern us."""
    name = value.get("type") if isinstance(value, dict) else None
    if not isinstance(name, str):
        raise InvalidEvent("An event is an object with a `type`, such as `user.message`.")
    if (kind := TYPES.get(name)) is None:
        return None
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidEvent(f"This {name} event is not valid: {error}.") from None


def address_of(result: object) -> str | None:
    """A search result's URL: the API's blocks have it in `source`, and most providers in `url`."""
    for name in ("url", "source"):
        value = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
        if isinstance(value, str):
            return value
    return None
