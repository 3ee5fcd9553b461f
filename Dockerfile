# Any image with Python 3.11 or later, its venv module and useradd will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

COPY requirements.lock /opt/tunnelbench/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --require-hashes -r /opt/tunnelbench/requirements.lock \
    && useradd --uid 10001 --home-dir /var/lib/tunnelbench tunnelbench \
    && install -d -m 700 -o tunnelbench -g tunnelbench /var/lib/tunnelbench \
    && printf '#!/bin/sh\nexec /opt/venv/bin/python -P -m workers.cli "$@"\n' >/usr/local/bin/tunnelbench \
    && chmod 755 /usr/local/bin/tunnelbench

# The owner is set because a checkout made under umask 077 is readable by nobody else.
COPY --chown=tunnelbench . /opt/tunnelbench

ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/tunnelbench \
    TUNNELBENCH_HOME=/var/lib/tunnelbench
USER tunnelbench
WORKDIR /var/lib/tunnelbench
EXPOSE 8000
ENTRYPOINT ["tunnelbench"]
CMD ["serve", "web", "--bind", "0.0.0.0:8000"]
