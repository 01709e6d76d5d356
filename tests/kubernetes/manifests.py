"""The files under deploy/, as they are or with a fault planted."""

from tests.docs.pages import ROOT

BASE = ROOT / "deploy/kubernetes"
PAGE = ROOT / "docs/kubernetes.md"
DEPLOYMENT = "Deployment", "egressgate", "egressgate"
SERVICE = "Service", "egressgate", "egressgate"
SANDBOX = "Pod", "sandboxes", "job-7"
SECRET = "sk-only-the-proxy-has-this"


def planted(text, right, wrong):
    assert right in text
    return text.replace(right, wrong, 1)


def by_name(objects):
    """By kind, namespace and name."""
    return {(x["kind"], x["metadata"].get("namespace"), x["metadata"]["name"]): x for x in objects}
