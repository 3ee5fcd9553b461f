#!/bin/sh
# Installs the named Debian packages: at once for root, after asking for anyone else.
# It is shell because the missing package may be Python.
set -eu
exec >&2

policy=/usr/sbin/policy-rc.d
marker='# Written by tunnelbench.'
# tunnelbench runs private copies of these, so the system-wide ones are not wanted.
daemons='postgresql redis-server ssh openvpn'

ask_and_become_root() {
    echo "  sudo apt-get update && sudo apt-get install --no-install-recommends $*"
    if [ ! -t 0 ] || ! command -v sudo >/dev/null; then
        echo "Run that as root, then start again."
        exit 1
    fi
    printf 'Run it now? [y/N] '
    read -r answer || answer=n
    case $answer in
    [yY] | [yY][eE][sS]) exec sudo sh "$0" "$@" ;;
    *) exit 1 ;;
    esac
}

# Debian starts a daemon as soon as it is installed, unless this file forbids it. The ban lapses with this
# process, so a file left by kill -9 does no harm. A policy that the administrator wrote is left alone.
forbid_daemon_starts() {
    if [ -e "$policy" ] && ! grep -qxF "$marker" "$policy"; then
        return 0
    fi
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '%s\n' '#!/bin/sh' "$marker" \
        "if grep -qs install_packages /proc/$$/cmdline; then exit 101; fi" >"$policy"
    chmod 755 "$policy"
}

disable_at_boot() {
    update-rc.d "$1" disable
    if [ "$1" = ssh ] && command -v systemctl >/dev/null; then
        systemctl disable ssh.socket 2>/dev/null || true
    fi
    echo "The new system-wide $1 service is switched off. To use it: systemctl enable --now $1"
}

if ! command -v apt-get >/dev/null; then
    echo "tunnelbench needs what Debian calls: $*"
    echo "Install this system's equivalents, or use: docker compose up"
    exit 1
fi

echo "Some system packages are missing. This installs them:"
[ "$(id -u)" = 0 ] || ask_and_become_root "$@"
echo "  apt-get update && apt-get install --no-install-recommends $*"

PATH=$PATH:/usr/sbin:/sbin
absent=
for daemon in $daemons; do
    [ -e "/etc/init.d/$daemon" ] || absent="$absent $daemon"
done

forbid_daemon_starts
# One broken third-party source fails the update, but need not fail the installation.
apt-get update -q || true
DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "$@" </dev/null

for daemon in $absent; do
    [ ! -e "/etc/init.d/$daemon" ] || disable_at_boot "$daemon"
done
