"""The kernel's plain tunnels for Ethernet frames. Open vSwitch can run some of them."""
