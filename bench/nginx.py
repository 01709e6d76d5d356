"""The origin for plain requests and downloads: one nginx process, with no log."""

from pathlib import Path

from bench.process import find_program

PORT = 80
SMALL_BODY = b"0123456789abcdef" * 64
BULK_PATH = b"/bulk"
BULK_SIZE = 32 << 20


def command(directory: Path) -> list[str | Path]:
    (directory / "bulk").write_bytes(b"x" * BULK_SIZE)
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
            server {{
                listen {PORT} backlog=4096;
                location = {BULK_PATH.decode()} {{ root {directory}; }}
                location / {{
                    default_type application/json;
                    add_header Cache-Control "private, max-age=0";
                    add_header Vary Accept-Encoding;
                    add_header X-Request-Id $connection-$connection_requests;
                    return 200 {SMALL_BODY.decode()};
                }}
            }}
        }}
    """)
    return [find_program("nginx"), "-e", "stderr", "-p", directory, "-c", config]
