"""Times as a report gives them."""

from datetime import UTC, datetime


def stamp(time: datetime) -> str:
    """As the proxy writes it: in UTC, to the millisecond."""
    try:
        time = time.astimezone(UTC)
    except OverflowError:  # an offset can push the first or last day off the calendar
        time = datetime.min if time.year == 1 else datetime.max
    return time.isoformat(timespec="milliseconds")[:23] + "Z"
