"""`egressgate run`. Four processes take part:

front      what the shell waits for; makes the namespaces, and mirrors the command
  warden   the proxy, outside the namespaces, in a session of its own
  init     process 1 inside; when it ends, the kernel ends all that is left there
    the command

The sandbox has no network device but loopback. The warden holds listening sockets that were made
inside, and nothing else leads out.
"""

# What the warden is told of the command. If the front just hangs up, the command was killed.
STARTED, EXITED = b"s", b"e"
