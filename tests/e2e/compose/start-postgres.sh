#!/bin/sh
# Starts the stand-in as the official image starts: the first time, a temporary server on the socket alone.
set -eu

if [ ! -s "$PGDATA/PG_VERSION" ]; then
    initdb --username="$POSTGRES_USER" --auth-host="$POSTGRES_HOST_AUTH_METHOD" --auth-local=trust
    pg_ctl --wait --options="-c listen_addresses=''" start
    createdb --username="$POSTGRES_USER" "$POSTGRES_USER"
    pg_ctl --wait --mode=fast stop
fi
exec "$@"
