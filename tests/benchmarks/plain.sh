#!/bin/sh
# What tunnelbench is compared with: one iperf3 run over OpenSSH, as anyone would write it.
# plain.sh SSH_CONFIG DURATION_S WARMUP_S [-R]
set -eu

ssh -F "$1" server 'iperf3 -s -1 -J -i 0 -B 198.18.2.2 -p 5201 >/dev/null' &
ssh -F "$1" server 'until ss -tln | grep -q :5201; do sleep 0.05; done'
ssh -F "$1" client "iperf3 -c 198.18.2.2 -p 5201 -B 198.18.1.2 -P 1 -t $2 -O $3 -J -i 1 ${4:-}"
wait
