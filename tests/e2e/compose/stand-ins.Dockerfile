# Stand-ins for the official images, made of Debian's packages. Each copies what docker-compose.yml relies on:
# users, folders and their owners, volumes, and the way the server starts.
FROM stand-in/debian AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv netbase tzdata
# So that pip trusts what this machine trusts.
COPY ca-certificates.crt /etc/pip-certificates.crt
ENV LANG=C.UTF-8 PIP_CERT=/etc/pip-certificates.crt

FROM stand-in/debian AS redis
RUN useradd --system --uid 999 --user-group redis \
    && apt-get update && apt-get install -y --no-install-recommends redis-server \
    && install -d -o redis -g redis /data
VOLUME /data
WORKDIR /data

FROM stand-in/debian AS caddy
RUN apt-get update && apt-get install -y --no-install-recommends caddy busybox libcap2-bin \
    && ln -s /bin/busybox /usr/local/bin/wget && ln -s /bin/busybox /usr/local/bin/expr \
    && setcap cap_net_bind_service=+ep /usr/bin/caddy
ENV XDG_CONFIG_HOME=/config XDG_DATA_HOME=/data

FROM stand-in/debian AS postgres
RUN useradd --system --uid 999 --user-group --home-dir /var/lib/postgresql postgres \
    && mkdir /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update && apt-get install -y --no-install-recommends postgresql-15 locales \
    && localedef -i en_US -f UTF-8 en_US.UTF-8 \
    && install -d -o postgres -g postgres -m 1777 /var/lib/postgresql /var/lib/postgresql/data /var/run/postgresql
ENV LANG=en_US.utf8 PATH=$PATH:/usr/lib/postgresql/15/bin PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
COPY --chown=postgres start-postgres.sh /
ENTRYPOINT ["sh", "/start-postgres.sh"]
STOPSIGNAL SIGINT
