"""The output of `probe --format json`, in shapes that are easy to assert on."""

import json


class Report:
    def __init__(self, done):
        assert done.stdout.startswith("{"), done.stderr
        assert not done.stderr
        self.text, self.exit = done.stdout, done.returncode
        document = json.loads(done.stdout)
        self.summary, self.probes = document["summary"], document["probes"]

    def __repr__(self):
        keys = "route", "id", "outcome", "status", "detail"
        return "\n".join([self.summary, *(" ".join(x[key] for key in keys) for x in self.probes)])

    def all(self, field, **wanted):
        """The values of one field, among the probes that match."""
        return {x[field] for x in self.probes if wanted.items() <= x.items()}

    def advice(self, **wanted):
        (advice,) = self.all("advice", **wanted)
        return advice

    def save(self, path):
        path.write_text(self.text)
        return path
