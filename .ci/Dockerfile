# One image for the coordinator (`start`) and for workers (`worker`). From the top of the repo:
#   docker build -f .ci/Dockerfile --build-arg VERSION=1.2.3 -t codabot .
FROM python:3.13-slim-bookworm

# bubblewrap and socat are for the agents' sandboxes, curl for probes, and tini collects ended agents.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs openssh-client socat tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 --user-group coda

ARG VERSION=0.0.0
RUN --mount=type=bind,target=/source \
    python -m venv /opt/codabot \
    && SETUPTOOLS_SCM_PRETEND_VERSION="$VERSION" \
        /opt/codabot/bin/pip install --no-cache-dir "/source[agents,s3,temporal]" \
    && ln -s /opt/codabot/bin/codabot \
        /opt/codabot/lib/python*/site-packages/claude_agent_sdk/_bundled/claude \
        /opt/codabot/lib/python*/site-packages/codex_cli_bin/bin/codex \
        /usr/local/bin/

LABEL org.opencontainers.image.title="codabot" org.opencontainers.image.version="$VERSION"
ENV HOME=/home/coda LANG=C.UTF-8 PYTHONUNBUFFERED=1 DISABLE_AUTOUPDATER=1
USER 10001:10001
WORKDIR /home/coda
ENTRYPOINT ["tini", "--", "codabot"]
CMD ["start"]
