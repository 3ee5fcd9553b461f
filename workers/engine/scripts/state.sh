# shellcheck shell=sh
# Lists what a run must leave as it was, and changes nothing. Comes after library.sh. The engine adds a section
# for each kind that is wanted, and backend.bench.devices.state reads them.

exec 2>/dev/null

list_link() {
    ip -o link
}

list_address() {
    ip -o address
}

list_route() {
    ip -4 route show table all
    ip -6 route show table all
}

list_rule() {
    ip -4 rule
    ip -6 rule
}

# Terse leaves out the members of sets, which block lists and dnsmasq fill. Older nft lacks it.
list_firewall() {
    nft --stateless --terse list ruleset || nft --stateless list ruleset
    iptables-save
    ip6tables-save
}

# Counters cannot be written, and secrets cannot be read by all.
list_sysctl() {
    find /proc/sys/net -type f -perm -644 -print0 | xargs -0 grep -H ''
}

list_mount() {
    cat /proc/mounts
}

list_process() {
    echo $$
    cat /proc/[0-9]*/stat
}

# On OpenWrt, the second lies in the first.
list_file() {
    find /tmp/ "$(readlink -f /var/run)/" -xdev -maxdepth 3 | sort -u | head -n 5000
}

list_config() {
    find /etc/ -type l
    find /etc/ -type f -print0 | xargs -0 md5sum
}
