"""From a fuzzer's bytes to the invariants. One byte picks a variant, and three say where to cut."""

from tests.parsers import invariants, samples


def _request(data, points, variant):
    invariants.check_request(data, points, samples.TUNNELS[variant % len(samples.TUNNELS)])


def _reply(data, points, variant):
    invariants.check_reply(data, points, samples.ASKED[variant % len(samples.ASKED)])


def _chunked(data, points, _):
    invariants.check_chunked(data, points)


def _opening(data, points, _):
    invariants.check_opening(data, points)


def _names(data, *_):
    text = data.decode(errors="surrogateescape")  # as a command line is
    invariants.check_host(text)
    invariants.check_pattern(text)


TARGETS = {
    "request": (_request, samples.REQUESTS),
    "reply": (_reply, samples.REPLIES),
    "chunked": (_chunked, samples.CHUNKED_BODIES),
    "opening": (_opening, samples.OPENINGS),
    "names": (_names, [name.encode() for name in samples.NAMES]),
}


def run(name, data):
    if len(data) >= 4:
        check, _ = TARGETS[name]
        check(data[4:], data[1:4], data[0])


def seeds(name):
    _, inputs = TARGETS[name]
    return [bytes([variant, 3, 20, 41]) + data for variant in range(4) for data in inputs]
