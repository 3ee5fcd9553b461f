"""iperf3 and iperf 2, whose text looks much alike."""
