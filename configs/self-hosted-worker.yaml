# The rules for a proxy in front of a self-hosted worker. This file is for egressgate, not for the
# API: a `self_hosted` environment takes no `networking`, so its owner has to enforce the limits.
name: self-hosted-worker
networking:
  type: limited
  allowed_hosts:
    # The worker's own connection, a long-lived event stream. Nothing opens it unless it is listed.
    - api.anthropic.com
    # What the agent's tools need.
    - api.example.com
