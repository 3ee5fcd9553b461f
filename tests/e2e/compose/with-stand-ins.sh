#!/bin/sh
# Runs check.py where no image can be pulled, on a Docker engine of its own and stand-ins made from Debian's packages.
#
#     tests/e2e/compose/with-stand-ins.sh FOLDER [build|run]
#
# FOLDER keeps the engine's images for the next run. The build uses this machine's network; the containers run in a
# network namespace with no way out. Needs root, Compose, and Debian's docker.io, iptables, iproute2 and mmdebstrap.
set -eu

here=$(dirname "$(realpath "$0")")
folder=$(realpath -m "${1:?Name a folder for the engine.}")
export DOCKER_HOST="unix://$folder/socket" DOCKER_BUILDKIT=0

start_engine() {
    mkdir -p "$folder"
    echo '{}' >"$folder/daemon.json"
    dockerd --config-file="$folder/daemon.json" --data-root="$folder/data" --exec-root="$folder/exec" \
        --pidfile="$folder/pid" --host="$DOCKER_HOST" --bridge=none "$@" >"$folder/engine.log" 2>&1 &
    engine=$!
    trap 'kill "$engine"; wait "$engine"' EXIT
    trap 'exit 1' HUP INT TERM
    for _ in $(seq 120); do
        if docker version >/dev/null 2>&1; then return; fi
        kill -0 "$engine" || break
        sleep 0.5
    done
    tail "$folder/engine.log"
    exit 1
}

build_stand_ins() {
    if ! docker image inspect stand-in/debian >/dev/null 2>&1; then
        [ -e "$folder/debian.tar" ] || mmdebstrap --variant=apt --include=ca-certificates bookworm "$folder/debian.tar"
        docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
            --change 'ENV DEBIAN_FRONTEND=noninteractive' "$folder/debian.tar" stand-in/debian
        rm "$folder/debian.tar"
    fi
    mkdir -p "$folder/context"
    cp "$here/stand-ins.Dockerfile" "$here/start-postgres.sh" /etc/ssl/certs/ca-certificates.crt "$folder/context"
    for name in python redis caddy postgres; do
        docker build --quiet --network=host --target="$name" --tag="stand-in/$name" \
            --file="$folder/context/stand-ins.Dockerfile" "$folder/context"
    done
}

case ${2:-} in
"")
    "$0" "$folder" build
    "$0" "$folder" run
    ;;
build)
    start_engine --iptables=false --ip-forward=false --ip-masq=false
    build_stand_ins
    python3 "$here/check.py" --stand-ins --only=build
    ;;
run)
    exec unshare --net "$0" "$folder" run-here
    ;;
run-here)
    ip link set lo up
    start_engine
    python3 "$here/check.py" --stand-ins --only=run
    ;;
*)
    echo "Usage: $0 FOLDER [build|run]" >&2
    exit 2
    ;;
esac
