# A sandbox whose only way out is the proxy. See docs/containers.md, above all "What can leak".
#
#   docker compose up --detach --build
#   docker compose exec sandbox bash
#   docker compose logs --follow proxy
name: egressgate

services:
  proxy:
    build: .
    image: ${PROXY_IMAGE:-localhost/egressgate}
    networks: [inside, outside]
    volumes:
      - ${POLICY_DIR:-./configs}:/etc/egressgate:ro
    environment:
      EGRESSGATE_CONFIG: /etc/egressgate/${POLICY_FILE:-api-access.yaml}
    # The image has a health check too, but podman's default image format drops it.
    healthcheck:
      test: python -IS -c "import socket; socket.create_connection(('127.0.0.1', 3128), 3).close()"
      interval: 5s
      start_period: 30s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    # It is on both networks, and must not route packets between them.
    sysctls: [net.ipv4.ip_forward=0]

  sandbox:
    image: ${SANDBOX_IMAGE:-python:3.13-slim}
    command: [sleep, infinity]
    init: true
    depends_on:
      proxy:
        condition: service_healthy
    networks: [inside]
    environment:
      # Some clients read only lower case, and some only upper.
      http_proxy: http://proxy:3128
      https_proxy: http://proxy:3128
      no_proxy: localhost,127.0.0.1,::1
      HTTP_PROXY: http://proxy:3128
      HTTPS_PROXY: http://proxy:3128
      NO_PROXY: localhost,127.0.0.1,::1
      NODE_USE_ENV_PROXY: "1"
      HOME: /tmp
    user: "1000:1000"
    working_dir: /tmp
    tmpfs: ["/tmp:exec,mode=1777"]
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    pids_limit: 2048

networks:
  inside:
    internal: true
  outside: {}
