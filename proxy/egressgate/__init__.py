"""Decide hosts as the proxy does, and run the web tools by the same rules.

>>> policy = egressgate.load("configs/api-access.yaml")
>>> policy.decide("https://api.example.com/v1").reason
'allowed_host'
"""

from typing import TYPE_CHECKING

__all__ = [
    "CannotRun",
    "InvalidEvent",
    "InvalidFile",
    "InvalidHost",
    "Policy",
    "Problem",
    "ToolResult",
    "UrlVerdict",
    "Verdict",
    "WebSession",
    "load",
]

# The rest are in `library`.
_WEB_TOOLS = {"ToolResult": "results", "UrlVerdict": "verdict", "WebSession": "session"}

# pytest imports this package in every run, for the plugin, so nothing loads until it is used.
if TYPE_CHECKING:
    from egressgate.library import (
        CannotRun,
        InvalidEvent,
        InvalidFile,
        InvalidHost,
        Policy,
        Problem,
        Verdict,
        load,
    )
    from egressgate.webtools.results import ToolResult
    from egressgate.webtools.session import WebSession
    from egressgate.webtools.verdict import UrlVerdict
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        module = f"webtools.{_WEB_TOOLS[name]}" if name in _WEB_TOOLS else "library"
        globals()[name] = value = getattr(import_module(f"egressgate.{module}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
