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
    networks:
      inside:
        ipv4_address: ${PROXY_ADDRESS:-10.31.28.254}
      outside: {}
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
    # A name can carry data past the proxy. Only getent's "not found", status 2, may pass.
    entrypoint:
      - sh
      - -c
      - |
        getent hosts example.com. >/dev/null
        case $$? in
          2) exec "$$@" ;;
          0) echo >&2 "Not starting: the engine forwards DNS queries, so data can leak.
        Use Docker 26 or later. With podman, take the project down and make its network anew:
        podman network create --internal --disable-dns \
        --subnet ${INSIDE_SUBNET:-10.31.28.0/24} ${COMPOSE_PROJECT_NAME}_inside" ;;
          *) echo >&2 "Not starting: the check for a DNS leak needs a working getent." ;;
        esac
        exit 1
      - sandbox
    command: [sleep, infinity]
    init: true
    depends_on:
      proxy:
        condition: service_healthy
    networks: [inside]
    extra_hosts: ["proxy:${PROXY_ADDRESS:-10.31.28.254}"]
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
    x-podman.disable_dns: true
    ipam:
      config:
        - subnet: ${INSIDE_SUBNET:-10.31.28.0/24}
  outside: {}
