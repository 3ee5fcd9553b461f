# shellcheck shell=sh
# The probe and the router script both hold this, so that they describe a device alike.

# In Mbit/s, of the ports that have a link. The link between a switch and the CPU is no port, and often faster.
list_port_speeds() {
    cpu_links=$(jsonfilter -i /etc/board.json -e '@.switch.*.ports.*.device')
    for link in /sys/class/net/*; do
        # Software interfaces make up a speed. Only the CPU's end of a DSA switch has the folder `dsa`.
        if [ ! -e "$link/device" ] || [ -d "$link/dsa" ]; then continue; fi
        echo "$cpu_links" | grep -qxF "${link##*/}" || cat "$link/speed"
    done
    # The ports of an older switch are no interfaces.
    for switch in $(swconfig list | cut -d ' ' -f 2); do
        for number in $(jsonfilter -i /etc/board.json -e "@.switch['$switch'].ports[@.role].num"); do
            swconfig dev "$switch" port "$number" get link | sed -n 's/.*link:up speed:\([0-9]*\).*/\1/p'
        done
    done
} 2>/dev/null

# list_modules 'NAME|NAME...': reads the long lists once. OpenWrt's have no paths.
list_modules() {
    modules=/lib/modules/$(uname -r)
    listed_modules=$(grep -sohE "(^|/)($1)\.ko" "$modules/modules.dep" "$modules/modules.builtin" | sed 's,^/*,/,')
}

# has_module OPENWRT_PACKAGE SIGN NAME...
has_module() {
    # Before 24.10 OpenWrt has no list of what is built in. Such a module's package is empty, but can be installed.
    if [ -e "/usr/lib/opkg/info/$1.list" ] || [ -e "$2" ]; then return 0; fi
    shift 2
    for module_name; do
        case $listed_modules in *"/$module_name.ko"*) return 0 ;; esac
        if [ -d "/sys/module/$module_name" ] || [ -e "$modules/$module_name.ko" ]; then return 0; fi
    done
    return 1
}
