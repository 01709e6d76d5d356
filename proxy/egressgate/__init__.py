"""Decide hosts as the proxy does.

>>> policy = egressgate.load("configs/api-access.yaml")
>>> policy.decide("https://api.example.com/v1").reason
'allowed_host'
"""

from typing import TYPE_CHECKING

__all__ = ["InvalidFile", "InvalidHost", "Policy", "Problem", "Verdict", "load"]

# pytest imports this package in every run, for the plugin, so nothing loads until it is used.
if TYPE_CHECKING:
    from egressgate.library import InvalidFile, InvalidHost, Policy, Problem, Verdict, load
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from egressgate import library

        globals()[name] = value = getattr(library, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
