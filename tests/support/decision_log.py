"""Read a proxy's decision log, and hold it to its contract."""

import json
from collections import Counter
from copy import copy
from functools import cache
from pathlib import Path

from jsonschema.validators import validator_for

from tests.support.waiting import wait_until

SCHEMA = Path(__file__).parents[2] / "proxy/egressgate/log/decision-log.schema.json"


class DecisionLog:
    """A view of the log that `read()` returns the bytes of."""

    def __init__(self, read):
        self.read = read
        self._start = 0
        self._valid = set()

    def skip_to_end(self):
        """Hide what is there so far, for the next test that uses the same proxy."""
        self._start = self.read().rfind(b"\n") + 1

    def records(self, event=None, **fields):
        """The records that have these values. None stands for a field that is left out."""
        wanted = (fields | {"event": event} if event else fields).items()
        records = map(json.loads, self._lines())
        return [r for r in records if all(r.get(k) == v for k, v in wanted)]

    def decisions(self, **fields):
        return self.records("decision", **fields)

    def wait_for(self, event, **fields):
        """The one record that has these values."""
        found = wait_until(lambda: self.records(event, **fields), f"a {event} record of {fields}")
        assert len(found) == 1, found
        return found[0]

    def close_of(self, **fields):
        """The close record of the one decision that has these values."""
        return self.wait_for("close", id=self.wait_for("decision", **fields)["id"])

    def wait_for_closes(self):
        """The log as it was at a moment when nothing was open or half written."""

        def at_rest():
            data, moment = self.read(), copy(self)
            moment.read = lambda: data
            return moment._is_whole() and not moment._still_open() and moment

        return wait_until(at_rest, "whole lines, and a close record for all that was let through")

    def verify(self):
        """Every line is whole and fits the schema, and all that was let through closed once."""
        assert self._is_whole(), "the last line is torn"
        for line in set(self._lines()) - self._valid:
            _validator().validate(json.loads(line))
            self._valid.add(line)
        ids = Counter(record["id"] for record in self.decisions())
        assert max(ids.values(), default=1) == 1, f"an id is used twice: {ids.most_common(1)}"
        assert self._closed() == self._let_through()

    def _is_whole(self):
        return self.read()[-1:] in (b"", b"\n")

    def _lines(self):
        *lines, _unfinished = self.read()[self._start :].split(b"\n")
        return lines

    def _let_through(self):
        passed = (r for r in self.decisions() if r["decision"] == "allow" or not r["enforced"])
        return Counter(record["id"] for record in passed)

    def _closed(self):
        return Counter(record["id"] for record in self.records("close"))

    def _still_open(self):
        return self._let_through() - self._closed()


def has(record, **fields):
    """Assert that a record has these values, with a readable difference when it does not."""
    assert {name: record.get(name) for name in fields} == fields


@cache
def _validator():
    schema = json.loads(SCHEMA.read_text())
    return validator_for(schema)(schema)
