"""A tool's result, in the shape that the API's events give it."""

from typing import Any, TypedDict


class ToolResult(TypedDict):
    content: list[dict[str, Any]]
    is_error: bool


class FetchError(Exception):
    """A fetch that gives no page. The model reads `message`, so it holds no internal address."""

    def __init__(self, code: str, message: str, *, logged_as: str | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.logged_as = logged_as
        """The `error` of its close record."""

    @property
    def result(self) -> ToolResult:
        return {"content": [{"type": "text", "text": str(self)}], "is_error": True}
