#!/bin/sh
# Starts Caddy for the site's URL, so that the two cannot disagree.
set -eu

url=${TUNNELBENCH_SITE_URL:-}
if ! expr "x$url" : 'xhttps://[A-Za-z0-9.-]\{1,\}/*$' >/dev/null; then
    echo "The profile https needs a line like TUNNELBENCH_SITE_URL=https://bench.example.org in .env," \
        "with no port or path." >&2
    exit 1
fi
name=${url#https://}
SITE_NAME=${name%%/*} exec caddy run --config /etc/caddy/Caddyfile --adapter caddyfile
