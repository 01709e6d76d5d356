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
    # First give the sandbox the trust files, and last its placeholders, which it waits for.
    entrypoint:
      - sh
      - -ec
      - |
        out=/var/lib/egressgate/trust
        rm -f $$out/placeholders.sh
        all="$$(egressgate env --inspect --out $$out --mounted-at /run/egressgate)"
        echo "$$all" | sed -n /=ANTHROPIC_SECRET_PLACEHOLDER_/p >$$out/draft
        mv $$out/draft $$out/placeholders.sh
        exec egressgate "$$@"
      - proxy
    command: [serve]
    networks:
      inside:
        ipv4_address: ${PROXY_ADDRESS:-10.31.28.254}
      outside: {}
    volumes:
      - ${POLICY_DIR:-./configs}:/etc/egressgate:ro
      - ca:/var/lib/egressgate/ca
      - trust:/var/lib/egressgate/trust
    environment:
      EGRESSGATE_CONFIG: /etc/egressgate/${POLICY_FILE:-api-access.yaml}
      EGRESSGATE_ALLOW_CLIENT: ${INSIDE_SUBNET:-10.31.28.0/24}
      EGRESSGATE_INSPECT: ${INSPECT:-true}
      EGRESSGATE_NO_INSPECT_HOST: ${NO_INSPECT_HOSTS:-}
      EGRESSGATE_VAULT: ${VAULT_FILE:+/etc/egressgate/}${VAULT_FILE:-}
      EGRESSGATE_ENVIRONMENT: ${POLICY_NAME:-}
    # The variables that a vault's `secret_value_env` names.
    env_file:
      - path: ${SECRETS_FILE:-secrets.env}
        required: false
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
    image: ${SANDBOX_IMAGE:-python:3.15-slim}
    # A name can carry data past the proxy. Only getent's "not found", status 2, may pass.
    entrypoint:
      - sh
      - -c
      - |
        getent hosts example.com. >/dev/null
        case $$? in
          2) ;;
          0) echo >&2 "Not starting: the engine forwards DNS queries, so data can leak.
        Use Docker 26 or later. With podman, take the project down and make its network anew:
        podman network create --internal --disable-dns \
        --subnet ${INSIDE_SUBNET:-10.31.28.0/24} ${COMPOSE_PROJECT_NAME}_inside"
             exit 1 ;;
          *) echo >&2 "Not starting: the check for a DNS leak needs a working getent."
             exit 1 ;;
        esac
        # Before 4.6, podman does not wait for the proxy to be healthy.
        waited=0
        until [ -e /run/egressgate/placeholders.sh ]; do
          if [ $$((waited += 1)) -gt 60 ]; then
            echo >&2 "Not starting: the proxy has written no trust files. See its log."
            exit 1
          fi
          sleep 1
        done
        . /run/egressgate/placeholders.sh
        echo '. /run/egressgate/placeholders.sh' >/tmp/.bashrc
        exec "$$@"
      - sandbox
    command: [sleep, infinity]
    init: true
    depends_on:
      proxy:
        condition: service_healthy
    networks: [inside]
    extra_hosts: ["proxy:${PROXY_ADDRESS:-10.31.28.254}"]
    volumes:
      - trust:/run/egressgate:ro
    environment:
      # What `egressgate env` prints. It is spelt out because `exec` skips the entrypoint.
      http_proxy: http://proxy:3128
      https_proxy: http://proxy:3128
      no_proxy: localhost,127.0.0.1,::1
      HTTP_PROXY: http://proxy:3128
      HTTPS_PROXY: http://proxy:3128
      NO_PROXY: localhost,127.0.0.1,::1
      YARN_HTTP_PROXY: http://proxy:3128
      YARN_HTTPS_PROXY: http://proxy:3128
      NODE_USE_ENV_PROXY: "1"
      SSL_CERT_FILE: /run/egressgate/ca-bundle.pem
      REQUESTS_CA_BUNDLE: /run/egressgate/ca-bundle.pem
      CURL_CA_BUNDLE: /run/egressgate/ca-bundle.pem
      GIT_SSL_CAINFO: /run/egressgate/ca-bundle.pem
      PIP_CERT: /run/egressgate/ca-bundle.pem
      CARGO_HTTP_CAINFO: /run/egressgate/ca-bundle.pem
      AWS_CA_BUNDLE: /run/egressgate/ca-bundle.pem
      GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: /run/egressgate/ca-bundle.pem
      NODE_EXTRA_CA_CERTS: /run/egressgate/ca-bundle.pem
      npm_config_cafile: /run/egressgate/ca-bundle.pem
      WGETRC: /run/egressgate/wgetrc
      APT_CONFIG: /run/egressgate/apt.conf
      JAVA_TOOL_OPTIONS: >-
        -Dhttp.proxyHost=proxy -Dhttp.proxyPort=3128 -Dhttps.proxyHost=proxy -Dhttps.proxyPort=3128
        -Djavax.net.ssl.trustStore=/run/egressgate/truststore.p12
      # Placeholders come from the CA's key, so they cannot be spelt out. Shells read them here.
      BASH_ENV: /run/egressgate/placeholders.sh
      ENV: /run/egressgate/placeholders.sh
      HOME: /tmp
    user: "1000:1000"
    working_dir: /tmp
    tmpfs: ["/tmp:exec,mode=1777"]
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    pids_limit: 2048

volumes:
  ca: {} # the key: for the proxy alone
  trust: {}

networks:
  inside:
    internal: true
    x-podman.disable_dns: true
    ipam:
      config:
        - subnet: ${INSIDE_SUBNET:-10.31.28.0/24}
  outside: {}
