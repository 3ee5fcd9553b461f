"""What goes into the guests' shared disk. Paths are relative to its root."""

SUITE = "bookworm"
ARCHITECTURE = "amd64"
DISK_MEGABYTES = 400

PACKAGES = (
    # Unpacking brings in dependencies but not Debian's essential set, so the base is named here.
    *("base-files", "bash", "bsdutils", "coreutils", "dash", "debianutils", "diffutils", "findutils"),
    *("grep", "gzip", "hostname", "libc-bin", "mawk", "mount", "netbase", "sed", "tar", "util-linux"),
    *("linux-image-amd64", "kmod", "busybox", "dropbear-bin", "procps", "sudo"),
    *("ethtool", "iperf", "iperf3", "iproute2", "iptables", "iputils-ping", "nftables", "openssl"),
    *("fastd", "openvpn", "openvswitch-switch", "tinc", "vtun", "wireguard-tools"),
    *("ppp", "pptp-linux", "pptpd", "xl2tpd"),
)

UNWANTED = (
    *("boot/*", "dev/*", "var/cache/*", "var/lib/apt", "var/log/*", "var/lock", "var/run"),
    # mmdebstrap fills these from the host.
    *("etc/apt", "etc/hostname", "etc/resolv.conf"),
    # It includes files that only a package's install script writes, and would break sudo.
    "etc/pam.d/other",
    *("usr/share/bash-completion", "usr/share/doc", "usr/share/info", "usr/share/lintian"),
    *("usr/share/locale", "usr/share/man", "usr/lib/*/gconv", "usr/lib/udev"),
    # Dependencies of helper scripts that no benchmark runs.
    *("usr/bin/perl*", "usr/lib/*/libperl*", "usr/lib/*/perl*", "usr/share/perl*"),
    *("usr/bin/python*", "usr/lib/python*"),
)

# Links that the packages' install scripts would have made.
LINKS = {
    "usr/bin/awk": "mawk",
    "usr/bin/which": "which.debianutils",
    "usr/sbin/ovs-vswitchd": "../lib/openvswitch-switch/ovs-vswitchd",
    "var/lock": "../run/lock",
    "var/run": "../run",
    **{
        f"usr/sbin/{family}{action}": "xtables-nft-multi"
        for family in ("iptables", "ip6tables")
        for action in ("", "-save", "-restore")
    },
}

SETUID_PROGRAMS = ("usr/bin/sudo",)

# Every program has a second name in this folder, from which the router picks the few that it shows.
PROGRAM_STORE = "opt/debian"

# Beginnings of paths under the kernel's module folder. What these modules depend on is kept too.
MODULES = (
    *("arch/x86/crypto/", "crypto/", "lib/crypto/"),
    *("net/8021q/", "net/bridge/", "net/ipv4/", "net/ipv6/", "net/key/", "net/l2tp/", "net/netfilter/"),
    *("net/netlink/", "net/openvswitch/", "net/packet/", "net/sched/", "net/unix/", "net/xfrm/"),
    *("drivers/net/dummy.", "drivers/net/geneve.", "drivers/net/ifb.", "drivers/net/macvlan."),
    *("drivers/net/ppp/", "drivers/net/tun.", "drivers/net/veth.", "drivers/net/vxlan/"),
    *("drivers/net/wireguard/", "drivers/net/virtio_net.", "drivers/char/hw_random/virtio-rng."),
)

# What the initrd needs to mount the disk. ext4 asks for crc32c by name, so depmod does not list it.
BOOT_MODULES = (
    "drivers/virtio/virtio_pci.",
    "drivers/block/virtio_blk.",
    "crypto/crc32c_generic.",
    "fs/ext4/",
)
BOOT_FILES = {
    "bin/busybox": "usr/bin/busybox",
    "lib/libc.so.6": "usr/lib/x86_64-linux-gnu/libc.so.6",
    "lib/libresolv.so.2": "usr/lib/x86_64-linux-gnu/libresolv.so.2",
    "lib64/ld-linux-x86-64.so.2": "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
}
