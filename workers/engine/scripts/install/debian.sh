# shellcheck shell=sh disable=SC2154
# Keeps the services of new Debian packages from starting and from being enabled.
# The engine sets `packages` to all that the install brings.

policy=/usr/sbin/policy-rc.d
own_policy=$policy.before-tunnelbench
preset=/run/systemd/system-preset/00-tunnelbench.preset

# The policy binds only what descends from this job. If a power cut leaves it behind, it blocks nothing, and
# the next install removes it.
forbid_services() {
    mkdir -p "${preset%/*}" && echo 'disable *' >"$preset" || return 1
    if { [ -e "$policy" ] || [ -L "$policy" ]; } && ! grep -qs TUNNELBENCH_INSTALLING "$policy"; then
        mv "$policy" "$own_policy" || return 1
    fi
    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/sh' '[ -z "$TUNNELBENCH_INSTALLING" ] || exit 101' \
        "[ ! -x $own_policy ] || exec $own_policy \"\$@\"" >"$policy" && chmod 755 "$policy"
}

allow_services() {
    rm -f "$preset"
    if [ -e "$own_policy" ] || [ -L "$own_policy" ]; then
        mv "$own_policy" "$policy"
    elif grep -qs TUNNELBENCH_INSTALLING "$policy"; then
        rm -f "$policy"
    fi
}

# Presets do not cover init scripts, nor a package that calls systemctl itself.
switch_off() {
    case $1 in
    /etc/init.d/*)
        for link in /etc/rc[2-5].d/S[0-9][0-9]"${1##*/}"; do
            [ ! -L "$link" ] || update-rc.d "${1##*/}" disable || return 1
        done
        ;;
    *)
        command -v systemctl >/dev/null || return 0
        systemctl --quiet disable "${1##*/}" || return 1
        [ ! -d /run/systemd/system ] || systemctl stop "${1##*/}"
        ;;
    esac
}

install_without_services() {
    # Network namespaces of one host are separate devices to us, but share the policy.
    exec 9>/run/tunnelbench-install.lock && flock 9 || return 1
    forbid_services && TUNNELBENCH_INSTALLING=1 "$@" 9>&-
    install_status=$?
    allow_services
    # shellcheck disable=SC2086
    dpkg-query --listfiles $packages 2>/dev/null |
        grep -E '^/etc/init\.d/[^/]+$|^(/usr)?/lib/systemd/system/[^/@]+\.(service|socket|timer|path)$' |
        while read -r service; do
            if [ ! -f "$service" ] || [ -L "$service" ]; then continue; fi
            if switch_off "$service" </dev/null; then
                echo "@@service off ${service##*/}"
            else
                echo "@@service stuck ${service##*/}"
            fi
        done
    return "$install_status"
}
