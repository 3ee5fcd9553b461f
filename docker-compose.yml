# The processes of `./run`, without the virtual lab. `docker compose logs prepare` shows the first password,
# and where mail goes.
#
# PostgreSQL and Redis have no network and so need no password: they are reached only through Unix sockets
# in volumes that these services share.
name: tunnelbench

x-tunnelbench: &tunnelbench
  build:
    context: .
    args:
      BASE_IMAGE: ${TUNNELBENCH_BASE_IMAGE:-python:3.11-slim-bookworm}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A running job cleans its devices before it hands itself back.
  stop_grace_period: 45s
  environment:
    TUNNELBENCH_DATABASE_URL: postgresql://tunnelbench@/tunnelbench?host=/run/postgresql
    TUNNELBENCH_REDIS_URL: redis+socket:///run/redis/socket
    # The health check uses the address.
    TUNNELBENCH_ALLOWED_HOSTS: ${TUNNELBENCH_ALLOWED_HOSTS:-localhost},127.0.0.1
    TUNNELBENCH_SITE_URL: ${TUNNELBENCH_SITE_URL:-http://127.0.0.1:${TUNNELBENCH_PORT:-8000}}
    # With no value, each is passed on only if it is set.
    TUNNELBENCH_ASU_URL:
    TUNNELBENCH_DOWNLOAD_URL:
    TUNNELBENCH_EMAIL_URL:
    TUNNELBENCH_EMAIL_FROM:
    TUNNELBENCH_FLASH_TIMEOUT_S:
    TUNNELBENCH_GITHUB_CLIENT_ID:
    TUNNELBENCH_GITHUB_CLIENT_SECRET:
    TUNNELBENCH_GITHUB_URL:
    TUNNELBENCH_IMAGE_BUDGET_MB:
    TUNNELBENCH_LAB_NAME:
    TUNNELBENCH_REVIEW_FIRST_SUBMISSION:
    TUNNELBENCH_SIGNUP_OPEN:
    TUNNELBENCH_TRUSTED_PROXIES:
    TUNNELBENCH_USIGN_KEYS:
    TUNNELBENCH_WATCH_INTERVAL_S:
    TUNNELBENCH_INSPECT_INTERVAL_S:
    TUNNELBENCH_BASELINE_INTERVAL_S:
    TUNNELBENCH_QUARANTINE_WAIT_DAYS:
    TUNNELBENCH_WORKER_SLOTS:
    TUNNELBENCH_BOOKING_AHEAD_DAYS:
    TUNNELBENCH_BOOKING_LONGEST_HOURS:
    TUNNELBENCH_BOOKING_WEEKLY_HOURS:
    TUNNELBENCH_FLASH_SETTLE_S:
    TUNNELBENCH_LEASE_S:
    TUNNELBENCH_POWER_OFF_S:
    TUNNELBENCH_QUOTA_QUEUED_JOBS:
    TUNNELBENCH_QUOTA_WEEKLY_HOURS:
    TUNNELBENCH_REBOOT_TIMEOUT_S:
    TUNNELBENCH_RECOVERY_DAILY_LIMIT:
    TUNNELBENCH_RECOVERY_PATIENCE_S:
    TUNNELBENCH_RECOVERY_WAIT_S:
    TUNNELBENCH_SHORTEST_TURN_S:
    TUNNELBENCH_UNDO_GRACE_S:
  volumes:
    - home:/var/lib/tunnelbench
    - postgres-socket:/run/postgresql
    - redis-socket:/run/redis
  depends_on:
    prepare: {condition: service_completed_successfully}

services:
  postgres:
    image: ${TUNNELBENCH_POSTGRES_IMAGE:-postgres:15-bookworm}
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: tunnelbench
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      # On a first start the image runs a temporary server, which answers on the socket but not on loopback.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tunnelbench]
      interval: 2s
      start_period: 2m

  redis:
    image: ${TUNNELBENCH_REDIS_IMAGE:-redis:7-bookworm}
    restart: unless-stopped
    network_mode: none
    command: [redis-server, --port, "0", --unixsocket, /data/socket, --unixsocketperm, "777", --save, ""]
    volumes:
      - redis-socket:/data
    healthcheck:
      test: [CMD, redis-cli, -s, /data/socket, ping]
      interval: 2s
      start_period: 1m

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
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 1m

  jobs:
    <<: *tunnelbench
    command: [serve, jobs]

  upkeep:
    <<: *tunnelbench
    command: [serve, upkeep]

  beat:
    <<: *tunnelbench
    command: [serve, beat]

volumes:
  database:
  home:
  postgres-socket:
  redis-socket:
