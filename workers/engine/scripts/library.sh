# shellcheck shell=sh disable=SC2094
# Runs on devices, in the run's folder, under stock OpenWrt's BusyBox: no timeout, setsid or nohup, and
# perhaps no fractional sleep. Time is uptime, because a router's clock may jump by years in mid-run.
#
#   token       who holds the device           deadline   uptime at which the guard undoes everything
#   undo.N      reverses one change            markers    words that must not outlive the run
#   owed.N      undo.N must succeed
#   NAME.pid    a process's pid and start      NAME.out   its output

read_uptime() {
    read -r uptime _ </proc/uptime
    uptime=${uptime%.*}
}

# Only ever moves the deadline later. Writes in place, which still works when /tmp is full.
renew() {
    read_uptime
    read -r deadline <deadline
    [ "$deadline" -ge $((uptime + $1)) ] || echo $((uptime + $1)) 1<>deadline
}

pause() {
    sleep 0.05 2>/dev/null || sleep 1
}

# Fails for a process that has ended. With the start time, a pid cannot be mistaken for a later process's.
read_start_time() {
    read -r process_stat 2>/dev/null <"/proc/$1/stat" || return 1
    # shellcheck disable=SC2086
    set -- ${process_stat##*) }
    start_time=${20}
    [ "$1" != Z ]
}

is_running() {
    read -r pid recorded_start 2>/dev/null <"$1.pid" &&
        read_start_time "$pid" && [ "$start_time" = "$recorded_start" ]
}

# A process that cannot be recorded could never be found again, so it may not live.
record() {
    read_start_time "$2" || return 0
    echo "$2 $start_time" >"$1.pid" || { kill -9 "$2"; return 1; }
}

spawn() {
    spawned=$1
    shift
    (
        trap '' HUP
        # /tmp is RAM: no program may write more than 4 MiB.
        ulimit -f 8192
        exec "$@"
    ) </dev/null >"$spawned.out" 2>&1 &
    record "$spawned" $!
}

family_of() {
    echo "$1"
    # shellcheck disable=SC2013
    for child in $(grep -l "^PPid:.$1\$" /proc/[0-9]*/status 2>/dev/null); do
        child=${child#/proc/}
        (family_of "${child%/status}")
    done
}

has_ended_within() {
    read_uptime
    give_up_at=$((uptime + $2))
    checks=0
    while is_running "$1"; do
        # Most end at once, and a pause may cost a whole second.
        checks=$((checks + 1))
        [ "$checks" -lt 50 ] || pause
        read_uptime
        [ "$uptime" -le "$give_up_at" ] || return 1
    done
}

# shellcheck disable=SC2086
stop() {
    is_running "$1" || return 0
    family=$(family_of "$pid")
    kill $family 2>/dev/null
    has_ended_within "$1" 3 && return 0
    kill -9 $family 2>/dev/null
    has_ended_within "$1" 3
}

# await SECONDS COMMAND...
await() {
    read_uptime
    await_until=$((uptime + $1))
    shift
    until "$@" >await.out 2>&1; do
        read_uptime
        [ "$uptime" -le "$await_until" ] || { cat await.out; return 1; }
        pause
    done
}

# is_listening PORT [PROTOCOL]
is_listening() {
    grep -qs ":$(printf %04X "$1") 0*:0000 0[7A]" "/proc/net/${2:-tcp}" "/proc/net/${2:-tcp}6"
}

section() {
    printf '\n@@tunnelbench %s\n' "$1"
}

# One process reads everything, so the figures are of one moment and the measured CPU hardly notices.
snapshot() {
    stats=
    for recorded in *.pid; do
        read -r pid _ <"$recorded" && stats="$stats /proc/$pid/stat"
    done
    echo @@snapshot
    # shellcheck disable=SC2086
    cat /proc/uptime /proc/stat /proc/net/dev $stats
    for port; do
        echo "@@sockets $port"
        ss -tin "sport = :$port or dport = :$port"
        read -r uptime_s _ </proc/uptime
        echo "@@listed $uptime_s"
    done
} 2>/dev/null

# watch_load LEAD_S SPAN_S PORT...
watch_load() {
    sleep "$1" 2>/dev/null
    span_s=$2
    shift 2
    snapshot "$@"
    sleep "$span_s" 2>/dev/null || sleep 1
    snapshot "$@"
}

list_temperatures() {
    for zone in /sys/class/thermal/thermal_zone*/temp; do
        ! read -r degrees <"$zone" || echo "temperature $degrees"
    done
} 2>/dev/null

# Gives back what a run holds inside the namespace first, or its processes would keep the namespace alive.
remove_namespace() {
    # shellcheck disable=SC2016
    ip netns exec "$1" sh -c 'cd "/tmp/tunnelbench-$(readlink /proc/self/ns/net | tr -cd 0-9)" 2>/dev/null &&
        . ./library.sh && release'
    ip netns del "$1"
}

# `ip netns add` makes this folder and mounts it on itself, and `ip netns del` takes back neither.
note_namespace_folder() {
    {
        grep -q '/run/netns ' /proc/mounts || echo umount /var/run/netns
        [ -e /var/run/netns ] || echo rmdir /var/run/netns
    } >namespace-folder
}

restore_namespace_folder() {
    [ -n "$(ls -A /var/run/netns)" ] || sh namespace-folder
    true
} 2>/dev/null

# note_sysctls NAME...: those under /proc/sys that the kernel will change by itself, where it has them.
# Not with `read`, which takes a byte at a time, and so gets only a number's first digit.
note_sysctls() {
    for sysctl; do
        ! value=$(cat "/proc/sys/$sysctl" 2>/dev/null) || echo "$sysctl $value"
    done >sysctls
}

restore_sysctls() {
    [ -f sysctls ] || return 0
    while read -r sysctl noted; do
        value=$(cat "/proc/sys/$sysctl") || continue
        [ "$value" = "$noted" ] || echo "$noted" >"/proc/sys/$sysctl" || return 1
    done <sysctls
}

# restore_mtu PORT MTU [INTERFACE MTU]...
# Of the other interfaces, only those that sit on the port and have not come back with it are touched.
restore_mtu() {
    ip link set dev "$1" mtu "$2" || return 1
    lower=$1
    while shift 2 && [ $# -gt 0 ]; do
        [ -e "/sys/class/net/$1/lower_$lower" ] || continue
        read -r upper_mtu <"/sys/class/net/$1/mtu"
        [ "$upper_mtu" -ge "$2" ] || ip link set dev "$1" mtu "$2" || return 1
    done
}

# iptables gives up with status 4 while another program holds its lock, as fw3 does in a reload. Old ones lack -w.
when_unlocked() {
    read_uptime
    locked_until=$((uptime + 20))
    while true; do
        (exec "$@") && return
        locked_status=$?
        read_uptime
        if [ "$locked_status" != 4 ] || [ "$uptime" -gt "$locked_until" ]; then return "$locked_status"; fi
        pause
    done
}

iptables() {
    when_unlocked iptables "$@"
}

ip6tables() {
    when_unlocked ip6tables "$@"
}

# Adds a command to those whose output the final check searches for markers.
list_at_the_end() {
    grep -qsxF "$*" listings || echo "$*" >>listings
}

remove_fw4_rules() {
    removals=$(nft -a list table inet fw4 | awk -v tag="\"$1\"" '
        $1 == "chain" { chain = $2 }
        index($0, tag) { print "delete rule inet fw4", chain, "handle", $NF, ";" }')
    [ -z "$removals" ] || nft "$removals"
}

# Undoes, newest first, the changes numbered above $1. An undo that fails stays, to be tried again.
unwind() {
    newest_first=
    for undo in undo.[0-9]*; do
        [ -f "$undo" ] && [ "${undo#undo.}" -gt "$1" ] && newest_first="$undo $newest_first"
    done
    undone=
    for undo in $newest_first; do
        # shellcheck disable=SC1090
        (. "./$undo") && undone="$undone $undo owed.${undo#undo.}"
    done
    # shellcheck disable=SC2086
    [ -z "$undone" ] || rm -f $undone
}

# Tries again those of the changes above $1 whose undo must succeed, and fails if one stays.
settle_debts() {
    for owed in owed.[0-9]*; do
        if [ ! -f "$owed" ] || [ "${owed#owed.}" -le "$1" ]; then continue; fi
        # shellcheck disable=SC1090
        (. "./undo.${owed#owed.}") || { cat "undo.${owed#owed.}"; return 1; }
        rm -f "$owed" "undo.${owed#owed.}"
    done
}

list_leftovers() {
    for recorded in *.pid; do
        case $recorded in guard.pid | step.pid | giving-back.pid) continue ;; esac
        is_running "${recorded%.pid}" && echo "process $pid (${recorded%.pid})"
    done
    for owed in owed.[0-9]*; do
        [ ! -f "$owed" ] || echo "not undone: $(cat "undo.${owed#owed.}")"
    done
    [ -s markers ] || return 0
    {
        ip link
        ip address
        ip route show table all
        ip rule
        nft list table inet fw4
        # shellcheck disable=SC1091
        [ ! -f listings ] || . ./listings
    } 2>/dev/null | grep -wF -f markers
}

# Undoes everything and removes the folder. If something stays, prints it and keeps the folder, so that the
# next run tries again instead of measuring on top of it.
sweep() {
    folder=$PWD
    rm -f token
    stop step
    unwind 0 >/dev/null 2>&1
    leftovers=$(list_leftovers)
    if [ -n "$leftovers" ]; then
        echo "$leftovers"
        return 1
    fi
    # If another sweep was quicker, the name may be a later run's by now. Every shell that we meet has -ef.
    # shellcheck disable=SC3013
    [ . -ef "$folder" ] || { cd /; return; }
    cd / && rm -rf "$folder"
}

release() {
    stop guard
    sweep
}

# A successor removes the token and then looks for the process, so one of the two always sees the other.
# shellcheck disable=SC2154
is_still_held() {
    read -r held 2>/dev/null <token && [ "$held" = "$token" ]
}

give_back() {
    read -r own_pid _ </proc/self/stat
    # Not `record`: this must go on when /tmp is full.
    read_start_time "$own_pid" && echo "$own_pid $start_time" 2>/dev/null >giving-back.pid
    # The word is the one that Device.send looks for.
    is_still_held || { echo @@tunnelbench-not-held; return; }
    release
}

# The timer. It outlives the SSH connection, and cleans up when the worker stops renewing the deadline.
guard() {
    while read -r deadline <deadline; do
        read_uptime
        if [ "$uptime" -ge "$deadline" ]; then
            trap - TERM
            sweep
            return
        fi
        # `stop` may have listed this shell's children just before the sleep began.
        trap 'kill -9 $! 2>/dev/null; exit' TERM
        sleep $((deadline - uptime)) &
        wait $!
    done
}

# Runs the function `step` at most once for the number $1, detached. After a dropped connection the worker
# sends the same step again, and gets the first run's output and status.
once() {
    read -r last_step <last-step
    [ "$1" -ge "$last_step" ] || return 1
    if [ "$1" -gt "$last_step" ]; then
        echo "$1" 1<>last-step
        stop step
        (
            trap '' HUP
            read -r own_pid _ </proc/self/stat
            record step "$own_pid" && is_still_held || exit
            (step)
            echo "$1 $?" >step.status
        ) </dev/null >step.out 2>&1 &
        wait $!
    fi
    while is_running step; do sleep 1; done
    [ ! -s step.out ] || cat step.out
    read -r ended_step status <step.status && [ "$ended_step" = "$1" ] || return 1
    return "$status"
}
