# The whole site. Settings go in a file `.env` beside this one; docs/how-to/hosting.md explains the rest.
#
# PostgreSQL and Redis have no network and so need no password: they are reached only through Unix sockets
# in volumes that these services share.
name: tunnelbench

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 3m

x-tunnelbench: &tunnelbench
  <<: *confined
  build: &build
    context: .
    target: site
    args:
      BASE_IMAGE: ${TUNNELBENCH_BASE_IMAGE:-python:3.11-slim-bookworm}
      TUNNELBENCH_DEBIAN_MIRROR: ${TUNNELBENCH_DEBIAN_MIRROR:-}
  init: true
  # A running job cleans its devices before it hands itself back.
  stop_grace_period: 45s
  env_file:
    - {path: .env, required: false}
  environment:
    TUNNELBENCH_HOME: /var/lib/tunnelbench
    TUNNELBENCH_CACHE: /var/cache/tunnelbench
    TUNNELBENCH_DATABASE_URL: ${TUNNELBENCH_DATABASE_URL:-postgresql://tunnelbench@/tunnelbench?host=/run/postgresql}
    TUNNELBENCH_REDIS_URL: ${TUNNELBENCH_REDIS_URL:-redis+socket:///run/redis/socket}
    # The health checks use the address.
    TUNNELBENCH_ALLOWED_HOSTS: ${TUNNELBENCH_ALLOWED_HOSTS:-localhost},127.0.0.1
    TUNNELBENCH_SITE_URL: ${TUNNELBENCH_SITE_URL:-http://127.0.0.1:${TUNNELBENCH_PORT:-8000}}
    # The port is published on loopback alone, so a visitor from elsewhere has passed a proxy.
    TUNNELBENCH_TRUSTED_PROXIES: ${TUNNELBENCH_TRUSTED_PROXIES:-1}
  volumes:
    - home:/var/lib/tunnelbench
    - postgres-socket:/run/postgresql
    - redis-socket:/run/redis
  depends_on: &prepared
    prepare: {condition: service_completed_successfully}

services:
  postgres:
    <<: *confined
    image: ${TUNNELBENCH_POSTGRES_IMAGE:-postgres:15-bookworm}
    user: postgres
    network_mode: none
    command: [postgres, -c, max_connections=200]
    # Parallel queries need more than Docker's 64 MB.
    shm_size: 512m
    stop_grace_period: 1m
    environment:
      # The image's own folder differs between major versions, and a new version would start empty in silence.
      PGDATA: /var/lib/postgresql/cluster
      POSTGRES_USER: tunnelbench
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql
      - postgres-socket:/var/run/postgresql
    healthcheck:
      <<: *check
      # On a first start the image runs a temporary server, which answers on the socket but not on loopback.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tunnelbench]
      interval: 5s

  redis:
    <<: *confined
    image: ${TUNNELBENCH_REDIS_IMAGE:-redis:7-bookworm}
    user: redis
    network_mode: none
    command: [redis-server, --port, "0", --unixsocket, /data/socket, --unixsocketperm, "777", --save, ""]
    volumes:
      - redis-socket:/data
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -s, /data/socket, ping]
      interval: 5s

  prepare:
    <<: *tunnelbench
    command: [prepare]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  web:
    <<: *tunnelbench
    command: [serve, web, --bind, "0.0.0.0:8000"]
    ports:
      - 127.0.0.1:${TUNNELBENCH_PORT:-8000}:8000
    healthcheck:
      <<: *check
      test: [CMD, python, -Sc, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  jobs:
    <<: *tunnelbench
    command: [serve, jobs]
    networks: [default, lab]
    depends_on:
      <<: *prepared
      # So that the guests outlive a job that is cleaning them.
      lab: {condition: service_started, required: false}
    healthcheck:
      <<: *check
      test: [CMD, sh, /opt/tunnelbench/docker/healthy.sh, jobs]

  upkeep:
    <<: *tunnelbench
    command: [serve, upkeep]
    healthcheck: &sweep
      <<: *check
      test: [CMD, sh, /opt/tunnelbench/docker/healthy.sh, sweep]

  beat:
    <<: *tunnelbench
    command: [serve, beat]
    healthcheck: *sweep

  lab:
    <<: *tunnelbench
    profiles: [lab]
    build:
      <<: *build
      target: lab
    command: [serve, lab, --address, virtual-lab]
    networks:
      lab:
        aliases: [virtual-lab]
    healthcheck:
      <<: *check
      test: [CMD, sh, /opt/tunnelbench/docker/healthy.sh, lab]

  caddy:
    <<: *confined
    profiles: [https]
    build:
      context: docker/caddy
      args:
        CADDY_IMAGE: ${TUNNELBENCH_CADDY_IMAGE:-caddy:2-alpine}
    environment:
      TUNNELBENCH_SITE_URL: ${TUNNELBENCH_SITE_URL:-}
    sysctls:
      net.ipv4.ip_unprivileged_port_start: 80
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes:
      - certificates:/data
    depends_on:
      web: {condition: service_started}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]

networks:
  # Joins the jobs workers to the virtual lab, and leads nowhere else.
  lab:
    internal: true

volumes:
  certificates:
  database:
  home:
  postgres-socket:
  redis-socket:
