"""The origin for requests and downloads, plain and in TLS: one nginx process, with no log.

In TLS it gives no session tickets, so every handshake is a full one. It hands uploads, and
downloads of a chosen size, on to `origin`.
"""

import random
from pathlib import Path

from bench.certificates import Certificates
from bench.hosts import TLS_ADDRESS
from bench.process import find_program

PORT, TLS_PORT, BACK_PORT = 80, 443, 8080
SMALL_BODY = b"0123456789abcdef" * 64
BULK_PATH, SIZED_PATH, UPLOAD_PATH = b"/bulk", b"/sized/", b"/upload/"
BULK_SIZE = 32 << 20
SECRET = b"sk-bench-7Qm2xV9pLr4TzK8wNc1YhB6d"
SECRET_PATH = b"/secret"  # takes only requests that bear the secret, and quotes it in the reply
AFTER_SECRET = SMALL_BODY[len(SECRET) :]


def command(directory: Path) -> list[str | Path]:
    (directory / "bulk").write_bytes(random.Random(0).randbytes(BULK_SIZE))
    identity = Certificates(directory).origin
    spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = directory / "nginx.conf"
    config.write_text(f"""
        daemon off;
        master_process off;
        pid {directory}/nginx.pid;
        events {{ worker_connections 16384; }}
        http {{
            {" ".join(f"{name}_temp_path {directory}/spool;" for name in spools)}
            access_log off;
            keepalive_requests 1000000000;
            keepalive_timeout 1h;
            sendfile on;
            sendfile_max_chunk 256k;
            ssl_protocols TLSv1.3;
            ssl_session_tickets off;
            ssl_certificate {identity};
            ssl_certificate_key {identity};
            client_max_body_size 0;
            client_body_buffer_size 256k;
            proxy_http_version 1.1;
            proxy_request_buffering off;
            proxy_buffering off;
            proxy_buffer_size 256k;
            proxy_buffers 4 256k;
            server {{
                listen {PORT} backlog=4096;
                listen {TLS_ADDRESS}:{TLS_PORT} ssl http2 reuseport backlog=4096;
                default_type application/json;
                add_header Cache-Control "private, max-age=0";
                add_header Vary Accept-Encoding;
                add_header X-Request-Id $connection-$connection_requests;
                location = {BULK_PATH.decode()} {{ root {directory}; }}
                location {SIZED_PATH.decode()} {{ proxy_pass http://127.0.0.1:{BACK_PORT}; }}
                location {UPLOAD_PATH.decode()} {{ proxy_pass http://127.0.0.1:{BACK_PORT}; }}
                location {SECRET_PATH.decode()} {{
                    if ($http_authorization != "Bearer {SECRET.decode()}") {{ return 401; }}
                    return 200 {(SECRET + AFTER_SECRET).decode()};
                }}
                location / {{ return 200 {SMALL_BODY.decode()}; }}
            }}
        }}
    """)
    return [find_program("nginx"), "-e", "stderr", "-p", directory, "-c", config]
