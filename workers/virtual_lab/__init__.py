"""The virtual lab: two QEMU guests that the rest of tunnelbench reaches as ordinary SSH devices."""
