from tests.clients.java import FETCH, QUICK_START
from tests.clients.routes import REFUSAL, opened_only
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED


@opened_only
def test_both_clients_fetch_and_read_a_refusal(run, proxy, origin, tls_origin):
    """In one test, since compiling the program costs more than all the rest."""
    urls = [x.url(host) for host in (API, BLOCKED) for x in (origin, tls_origin)]
    said = run("java", *QUICK_START, FETCH, *urls)
    replies = [x.partition(". ")[0] for x in said.splitlines() if x[:3].isdecimal()]
    assert replies == [f"200 {HELLO.decode().strip()}"] * 4 + [f"403 {REFUSAL}"] * 4, said
    assert len(origin.requests) == len(tls_origin.requests) == 2
    assert BLOCKED not in proxy.lookups()
