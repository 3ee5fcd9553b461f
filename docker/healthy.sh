#!/bin/sh
# Succeeds if a process without a port has lately told the database that it works: healthy.sh jobs|sweep|lab
# It asks with psql, since loading Django every few seconds in each container would keep a core busy.
set -eu

lately="now() - :'lease_s' * interval '1 second'"
case ${1:-} in
jobs)
    sign="inventory_worker WHERE host = :'host' AND stopped_at IS NULL AND heard_at > $lately"
    problem="No message from Redis has reached this worker lately."
    ;;
sweep)
    sign="inventory_pulse WHERE name = 'sweep' AND at > $lately"
    problem="The sweep has not run lately. It takes beat, Redis and upkeep."
    ;;
lab)
    sign="inventory_virtuallabstatus WHERE state = 'ready'"
    problem="The guests are not ready."
    ;;
*)
    echo "Usage: healthy.sh jobs|sweep|lab" >&2
    exit 1
    ;;
esac

found=$(echo "SELECT EXISTS (SELECT FROM $sign)" |
    psql --no-psqlrc --no-align --tuples-only --set=ON_ERROR_STOP=1 --set=host="$(uname -n)" \
        --set=lease_s="${TUNNELBENCH_LEASE_S:-30}" --dbname="$TUNNELBENCH_DATABASE_URL") || exit 1
if [ "$found" != t ]; then
    echo "$problem"
    exit 1
fi
