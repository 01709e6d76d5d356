"""Times as a report gives them."""

from datetime import UTC, datetime

# The first and last time of what has none. Any real time takes their place in `min` and `max`.
NO_FIRST = datetime.max.replace(tzinfo=UTC)
NO_LAST = datetime.min.replace(tzinfo=UTC)


def stamp(time: datetime) -> str:
    """As the proxy writes it: in UTC, to the millisecond."""
    if time is NO_FIRST or time is NO_LAST:
        return ""
    try:
        time = time.astimezone(UTC)
    except OverflowError:  # an offset can push the first or last day off the calendar
        time = datetime.min if time.year == 1 else datetime.max
    return time.isoformat(timespec="milliseconds")[:23] + "Z"
