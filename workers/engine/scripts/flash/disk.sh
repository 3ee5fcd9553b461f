# shellcheck shell=sh disable=SC2154
# Lists the partitions of the disk that sysupgrade would write. Its own functions find it, so the two agree.

section cmdline; cat /proc/cmdline
section partitions
(
    for functions in /lib/functions.sh /lib/functions/system.sh /lib/upgrade/*.sh; do
        # shellcheck source=/dev/null
        [ ! -f "$functions" ] || . "$functions" >/dev/null
    done
    export_bootdevice && export_partdevice boot_disk 0 || exit 0
    for number in "/sys/class/block/$boot_disk"/*/partition; do
        folder=${number%/*}
        echo "${folder##*/} $(cat "$number") $(cat "$folder/size")"
    done
) 2>/dev/null
