# shellcheck shell=sh disable=SC2154,SC2094,SC3067
# Says whether a restart would cut into something. Comes after library.sh and the values owner and sequence.
# It takes no lease and writes nothing, so it works on a device that cannot be cleaned.

namespace=$(readlink /proc/self/ns/net 2>/dev/null | tr -cd 0-9)
read -r boot_id </proc/sys/kernel/random/boot_id || exit
read_uptime
doing=nothing

# Every namespace of the host goes down with it.
for folder in /tmp/tunnelbench-[0-9]*; do
    { [ -O "$folder" ] && cd "$folder"; } || continue
    if read -r held 2>/dev/null <token && read -r deadline 2>/dev/null <deadline &&
        [ "$uptime" -lt "$deadline" ] && is_running guard; then
        held_sequence=${held#*-}
        if [ "${held%%-*}" != "$owner" ] || [ "${held_sequence%%-*}" -gt "$sequence" ] ||
            [ "$folder" != "/tmp/tunnelbench-${namespace:-0}" ]; then
            doing=held
        fi
    fi
    for job in *do-not-reboot.pid; do
        ! is_running "${job%.pid}" || doing=installing
    done
done
! grep -qsxE 'opkg|apk|dpkg' /proc/[0-9]*/comm || doing=installing
! grep -qsxE 'sysupgrade|upgraded|mtd' /proc/[0-9]*/comm || doing=flashing
if [ -O /tmp/tunnelbench-flash ] && [ ! -e /tmp/tunnelbench-flash/refused ]; then
    doing=flashing
fi
echo "$boot_id $uptime $doing"
