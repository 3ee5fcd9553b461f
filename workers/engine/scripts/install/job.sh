# shellcheck shell=sh disable=SC2154
# Runs a package manager where nothing of ours ends it. Comes after library.sh, in the run's folder.
#
# A job is no step's child and has no undo. Its pid is on file all the same: a clean-up that finds it running
# keeps the folder and reports the device as dirty, so nothing is measured beside an install. That report
# quotes this name.
job_name=package-manager--let-it-finish--do-not-reboot

# Runs the function `job` at most once for the number $1, so the worker may ask again after a drop.
start_job() {
    [ ! -e "install/$1.status" ] || return 0
    # Made now and written in place later, which still works when /tmp is full.
    echo running >"install/$1.status" && echo none >"$job_name.pid" || return 1
    (
        trap '' HUP
        umask 022
        (cd install && job)
        echo "ended $?" 1<>"install/$1.status"
        # Nobody is waiting any more, and the downloads take up RAM.
        [ -e token ] || rm -rf install
    ) </dev/null >"install/$1.out" 2>&1 &
    # Not `record`, which kills what it cannot put on file.
    ! read_start_time $! || echo "$! $start_time" 1<>"$job_name.pid"
}

# Prints "running", "vanished" or "ended STATUS". The last two are followed by the job's output.
report_job() {
    if is_running "$job_name"; then
        echo running
        return
    fi
    read -r job_status <"install/$1.status"
    [ "$job_status" != running ] || job_status=vanished
    echo "$job_status"
    tail -c 1000000 "install/$1.out"
}
