# shellcheck shell=sh disable=SC2154,SC2094
# Takes the device for one run. Comes after library.sh, and after the engine's values for owner, sequence,
# token, grace_s, needed_kib and library. The last line that it prints is the outcome.

# Network namespaces of one host share /tmp, so each has a folder of its own.
namespace=$(readlink /proc/self/ns/net 2>/dev/null | tr -cd 0-9)
folder=/tmp/tunnelbench-${namespace:-0}

# flash/start.sh makes that folder, and the reboot takes it away.
leave_a_flash_alone() {
    # shellcheck disable=SC3067
    [ -O /tmp/tunnelbench-flash ] || return 0
    [ -e /tmp/tunnelbench-flash/refused ] || { echo flashing; exit; }
    rm -rf /tmp/tunnelbench-flash
}

leave_a_flash_alone
if [ -e "$folder" ] || [ -L "$folder" ]; then
    # Its files are run as root, so it must be root's own. Every shell that we meet has -O.
    # shellcheck disable=SC3067
    if [ -L "$folder" ] || [ ! -O "$folder" ] || ! cd "$folder"; then
        echo "foreign $folder"
        exit
    fi
    if read -r held 2>/dev/null <token && read -r deadline 2>/dev/null <deadline; then
        read_uptime
        held_sequence=${held#*-}
        if [ "$held" != "$token" ] && [ "$uptime" -lt "$deadline" ] && is_running guard &&
            { [ "${held%%-*}" != "$owner" ] || [ "${held_sequence%%-*}" -ge "$sequence" ]; }; then
            echo "busy $((deadline - uptime))"
            exit
        fi
    fi
    # Without its token the earlier run starts nothing more, but it may be giving the device back just now.
    rm -f token
    has_ended_within giving-back 30 || stop giving-back
    release || { echo "dirty $folder"; exit; }
    # The run that was just put out may have started one meanwhile.
    leave_a_flash_alone
fi

free_kib=$(df -Pk /tmp 2>/dev/null | awk 'NR == 2 { print $4 }')
if [ "${free_kib:-$needed_kib}" -lt "$needed_kib" ]; then
    echo "full $free_kib"
    exit
fi

if ! mkdir -m 700 "$folder"; then
    if [ -d "$folder" ]; then echo "busy $grace_s"; else echo "unwritable /tmp"; fi
    exit
fi
cd "$folder" || exit
read_uptime
if echo $((uptime + grace_s)) >deadline && echo 0 >last-step && printf '%s\n' "$library" >library.sh &&
    spawn guard sh -c '. ./library.sh && guard' && echo "$token" >token; then
    echo "acquired $folder"
else
    release
    echo "full 0"
fi
