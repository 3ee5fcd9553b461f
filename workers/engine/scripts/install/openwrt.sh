# shellcheck shell=sh disable=SC2154
# OpenWrt enables and starts every init script in a new package's list of files, and has no switch against it.
# The engine sets `packages` to all that the install brings.

# A script with nothing to stop only sets something up at boot, as OpenSSL's does for its engines and providers.
runs_a_daemon() {
    grep -qsiE 'stop|USE_PROCD|service_start|[^&]&[[:space:]]*$' "$1"
}

install_without_services() {
    "$@"
    install_status=$?
    # Also after a failure, which may have come after some packages were set up.
    for package in $packages; do
        cat "/usr/lib/opkg/info/$package.list" "/lib/apk/packages/$package.list" 2>/dev/null
    done | grep '^/etc/init\.d/.' | while read -r service _; do
        runs_a_daemon "$service" || continue
        "$service" disable </dev/null
        if "$service" stop </dev/null && ! "$service" enabled </dev/null; then
            echo "@@service off ${service##*/}"
        else
            echo "@@service stuck ${service##*/}"
        fi
    done
    sync
    return "$install_status"
}
