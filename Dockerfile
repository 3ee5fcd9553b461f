# Any Debian with Python 3.11 or later and its venv module will do. Its release decides the version of pg_dump,
# which must be the server's: Debian 12 has 15, and Debian 13 has 17.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE} AS base

RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/tunnelbench tunnelbench \
    && install -d -m 700 -o tunnelbench -g tunnelbench /var/lib/tunnelbench /var/cache/tunnelbench /opt/tunnelbench \
    && printf '#!/bin/sh\nexec /opt/venv/bin/python -P -m workers.cli "$@"\n' >/usr/local/bin/tunnelbench \
    && chmod 755 /usr/local/bin/tunnelbench

COPY requirements.lock /opt/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --require-hashes -r /opt/requirements.lock

ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/tunnelbench \
    TUNNELBENCH_CACHE=/var/cache/tunnelbench \
    TUNNELBENCH_HOME=/var/lib/tunnelbench
WORKDIR /var/lib/tunnelbench
ENTRYPOINT ["tunnelbench"]


FROM base AS site
USER tunnelbench
# The owner is set because a checkout made under umask 077 is readable by nobody else.
COPY --chown=tunnelbench . /opt/tunnelbench
RUN python -m compileall -q /opt/tunnelbench
CMD ["serve", "web", "--bind", "0.0.0.0:8000"]


FROM base AS lab
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        qemu-system-x86 mmdebstrap e2fsprogs kmod cpio util-linux debian-archive-keyring \
    && rm -rf /var/lib/apt/lists/*
USER tunnelbench
# Only what builds the guests' disk, so that most upgrades keep it.
COPY --chown=tunnelbench backend/bench/errors.py /opt/tunnelbench/backend/bench/
COPY --chown=tunnelbench backend/common/installation/paths.py /opt/tunnelbench/backend/common/installation/
COPY --chown=tunnelbench workers/virtual_lab/build.py workers/virtual_lab/cpio.py workers/virtual_lab/host.py \
    workers/virtual_lab/image.py workers/virtual_lab/recipe.py /opt/tunnelbench/workers/virtual_lab/
ARG TUNNELBENCH_DEBIAN_MIRROR
RUN python -c "from workers.virtual_lab.image import ensure_image; ensure_image(lambda step, done: None)"
COPY --from=site --chown=tunnelbench /opt/tunnelbench /opt/tunnelbench
CMD ["serve", "lab"]


# What a build with no target makes.
FROM site
