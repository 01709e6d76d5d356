"""The fast way in: a mitmproxy mode on bare sockets. It holds no policy, and asks the gate.

A `Connection` reads one request head after another, and hands each permitted one to a job: an
`Exchange` for a request and its reply, or a `Tunnel` for a CONNECT. Either may end as a `Relay`.
"""
