# shellcheck shell=sh disable=SC2154,SC2094
# Looks for what would spoil a figure, and changes nothing. Comes after library.sh, and after the engine's
# values for samples_load and lists_namespaces. backend.bench.devices.inspection reads what it prints.

exec 2>/dev/null

# The hardware under a bridge or a VLAN, or the interface itself. Software interfaces make up a speed.
list_hardware() {
    if [ -e "$2/device" ]; then
        speed='' duplex=''
        read -r speed <"$2/speed"
        read -r duplex <"$2/duplex"
        echo "$1 ${speed:-0} ${duplex:-unknown}"
        return
    fi
    for lower in "$2"/lower_*; do
        [ ! -e "$lower" ] || (list_hardware "$1" "/sys/class/net/${lower##*/lower_}")
    done
}

namespace=$(readlink /proc/self/ns/net | tr -cd 0-9)
folder=/tmp/tunnelbench-${namespace:-0}

section hardware
for link in /sys/class/net/*; do
    list_hardware "${link##*/}" "$link"
done

section switched_off
for link in /sys/class/net/*; do
    read -r flags <"$link/flags" && [ $((flags & 1)) = 0 ] && echo "${link##*/}"
done

section folder
[ ! -e "$folder" ] || echo "$folder"
section holder
read_uptime
if (cd "$folder" && read -r deadline <deadline && [ "$uptime" -lt "$deadline" ] && is_running guard); then
    head -c 100 "$folder/token"
fi

section names
{
    ls /sys/class/net
    [ "$lists_namespaces" = no ] || ls /var/run/netns
    nft list table inet fw4
    ! grep -q filter /proc/net/ip_tables_names || iptables -S
} | grep -E 'tb[0-9a-f]{8}' | head -n 20
section routes
{ ip -4 route show table all; ip rule; } | grep -F 198.19. | head -n 200

# Namespaces of one host share its list of processes.
is_here() {
    [ "$(readlink "/proc/$1/ns/net" | tr -cd 0-9)" = "$namespace" ]
}

show_processes() {
    head -n 20 | while read -r pid; do
        is_here "$pid" && echo "$pid $(tr '\0\n' '  ' <"/proc/$pid/cmdline" | cut -c 1-200)"
    done
}

section processes
# shellcheck disable=SC2012
ls -l /proc/[0-9]*/cwd | sed -n "s|.* /proc/\([0-9]*\)/cwd -> $folder (deleted)\$|\1|p" | show_processes
section iperf
grep -lE '^[0-9]+ \(iperf3?\) [^Z]' /proc/[0-9]*/stat | cut -d / -f 3 | show_processes

if [ "$samples_load" = yes ]; then
    section load
    read -r before </proc/stat
    sleep 1
    read -r after </proc/stat
    printf '%s\n' "$before" "$after"
fi
section end
echo yes
