# shellcheck shell=sh
# Prints the index entries that have, or provide, one of the names in $1. The whole index is megabytes, and
# `opkg info` loads all of it into RAM yet leaves out Installed-Size.
look_up() {
    for list in lists/*; do
        case $list in *.sig) continue ;; esac
        # Depending on its version, opkg stores a list as it came or unpacked.
        zcat "$list" 2>/dev/null || cat "$list"
        echo
    done | grep -E '^((Package|Version|Depends|Provides|Size|Installed-Size): |$)' | awk -v names=" $1 " '
        $1 == "Package:" || $1 == "Provides:" {
            for (field = 2; field <= NF; field++) {
                name = $field
                sub(/,$/, "", name)
                if (index(names, " " name " ")) wanted = 1
            }
        }
        NF { entry = entry $0 "\n"; next }
        wanted { print entry }
        { entry = ""; wanted = 0 }'
}
