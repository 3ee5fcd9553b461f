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
