# Any image with Python 3.14 or later and pip will do as the base. See docs/containers.md.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src

COPY requirements/run.txt ./
RUN python -m venv --without-pip /opt/egressgate \
 && python -m pip --python /opt/egressgate install --require-hashes --no-deps --requirement run.txt

COPY . ./
RUN python -m pip wheel --no-deps --wheel-dir dist . \
 && python -m pip --python /opt/egressgate install --no-deps dist/*.whl \
 && install -D -m 644 configs/deny-all.yaml /etc/egressgate/environment.yaml

FROM ${BASE}
# pip compiles what it installs, but a base may lack bytecode for the standard library, and the
# proxy's user cannot write any.
RUN python -m compileall -q -x '/(site-packages|test)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# For the CA, and for what `env` writes. A new volume takes its owner from the folder that it covers.
RUN install -d -o 65532 -g 65532 /var/lib/egressgate /var/lib/egressgate/trust \
 && install -d -o 65532 -g 65532 -m 700 /var/lib/egressgate/ca
COPY --from=build /opt/egressgate /opt/egressgate
# Mount a folder over this one. A mounted file would not follow an editor's rename.
COPY --from=build /etc/egressgate /etc/egressgate
ENV PATH=/opt/egressgate/bin:$PATH \
    XDG_STATE_HOME=/var/lib \
    EGRESSGATE_CONFIG=/etc/egressgate/environment.yaml \
    EGRESSGATE_LISTEN=0.0.0.0:3128
USER 65532:65532
EXPOSE 3128

# A connection that sends nothing leaves no record in the log.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-IS", "-c", \
    "import os, socket; host, _, port = os.environ['EGRESSGATE_LISTEN'].rpartition(':'); socket.create_connection((host.strip('[]') or None, port), 3).close()"]

ENTRYPOINT ["egressgate"]
CMD ["serve"]
