"""Medians over the rounds, as a Markdown table and as JSON."""

import statistics
from collections.abc import Container
from dataclasses import asdict, astuple, dataclass
from typing import Any

from bench.works import Sample, Target, Work

type Results = dict[Work, dict[str, list[Sample]]]  # by work, then by proxy

_COLUMNS = (
    *("Work", "Proxy", "Median", "Range", "Per wall-s", "Busy"),
    *("p50 ms", "p99 ms", "Ratio", "Target"),
)


@dataclass(frozen=True)
class Row:
    work: Work
    proxy: str
    samples: list[Sample]
    median: Sample
    baseline: str | None
    ratio: float | None
    target: Target | None

    @property
    def met(self) -> bool | None:
        if not (target := self.target):
            return None
        if (figure := self.ratio if target.is_ratio else self.median.value) is None:
            return None
        return figure <= target.bound if target.is_ceiling else figure >= target.bound


def summarise(results: Results, baselines: Container[str], judged: Container[str]) -> list[Row]:
    """A work's ratios are to whichever of the baselines did it."""
    rows = []
    for work, by_proxy in results.items():
        baseline = next((proxy for proxy in by_proxy if proxy in baselines), None)
        for proxy, samples in by_proxy.items():
            ratio = _ratio(samples, by_proxy[baseline]) if baseline else None
            target = work.target if proxy in judged else None
            rows.append(Row(work, proxy, samples, _median(samples), baseline, ratio, target))
    return rows


def as_json(rows: list[Row]) -> list[dict[str, Any]]:
    return [
        {
            "work": row.work.name,
            "proxy": row.proxy,
            "unit": row.work.unit,
            "median": asdict(row.median),
            "ratio": row.ratio,
            "target": row.work.target and asdict(row.work.target),
            "met": row.met,
            "samples": list(map(asdict, row.samples)),
        }
        for row in rows
    ]


def as_markdown(rows: list[Row]) -> str:
    table = [_COLUMNS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, tuple("-" * width for width in widths))
    lines = (" | ".join(map(str.ljust, cells, widths, strict=True)) for cells in table)
    return "\n".join(f"| {line} |" for line in lines)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _ratio(samples: list[Sample], baseline: list[Sample]) -> float | None:
    """The median of each round's ratio. A shared machine's speed can halve between rounds."""
    pairs = zip(samples, baseline, strict=False)  # some proxies take only the first round
    ratios = [ours.value / base.value for ours, base in pairs if base.value > 0]
    return statistics.median(ratios) if ratios else None


def _median(samples: list[Sample]) -> Sample:
    columns = zip(*map(astuple, samples), strict=True)
    medians: list[Any] = [None if None in x else statistics.median(x) for x in columns]
    return Sample(*medians)


def _cells(row: Row) -> tuple[str, ...]:
    median, values = row.median, [sample.value for sample in row.samples]
    direct = median.direct_p99_ms
    return (
        row.work.title,
        row.proxy,
        f"{number(median.value)} {row.work.unit}",
        f"{number(min(values))} to {number(max(values))}",
        number(median.wall_rate),
        "" if median.busy is None else f"{median.busy:.0%}",
        number(median.p50_ms),
        number(median.p99_ms) + ("" if direct is None else f" ({number(direct)} direct)"),
        "" if row.ratio is None else f"{row.ratio:.2f}x {row.baseline}",
        _verdict(row),
    )


def _verdict(row: Row) -> str:
    if not (target := row.target):
        return ""
    side = "at most" if target.is_ceiling else "at least"
    unit = "x" if target.is_ratio else f" {row.work.unit}"
    outcome = {True: ": met", False: ": MISSED", None: ""}[row.met]
    return f"{side} {target.bound:.3g}{unit}{outcome}"
