import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.readers.iperf3 import read_iperf3
from backend.bench.readers.kernel import Counters, read_counters, read_segment_bytes
from backend.bench.readers.ping import read_ping
from backend.config.paths import ROOT

OUTSIDE = Path(os.environ.get("TUNNELBENCH_SAMPLES", ROOT.parent / "shared")) / "outputs"


def capture(name):
    return (Path(__file__).parent / "captures" / name).read_text()


DOWNLOAD = capture("iperf3-3.12-download.json")


def test_throughput_is_the_receivers():
    (measurement,) = read_iperf3(DOWNLOAD).measurements

    assert (measurement.direction, measurement.received_bytes) == ("reverse", 1048576)
    assert (round(measurement.receiver_bps), round(measurement.sender_bps)) == (8387652, 8387182)


def test_text_around_the_json_and_a_bare_nan_do_no_harm():
    noisy = "warning: {something}\n" + DOWNLOAD.replace('"omit":\t0', '"omit":\t-nan') + "iperf3: done\n"

    assert "-nan" in noisy
    assert read_iperf3(noisy) == read_iperf3(DOWNLOAD)


def test_a_refused_connection_fails():
    reading = read_iperf3(capture("iperf3-3.12-refused.json"))

    assert reading.outcome == "failed"
    assert "Connection refused" in reading.error


def test_an_interrupted_runs_zero_is_unknown():
    reading = read_iperf3(capture("iperf3-3.12-interrupted.json"))

    assert (reading.outcome, reading.measurements[0].receiver_bps) == ("partial", None)


@given(st.integers(0, len(DOWNLOAD.rstrip()) - 1))
def test_output_that_was_cut_off_gives_no_figure(length):
    assert read_iperf3(DOWNLOAD[:length]).outcome == "failed"


@pytest.mark.parametrize(("name", "rtt_ms"), [("ping-iputils.txt", 0.033), ("ping-busybox.txt", 0.060)])
def test_ping(name, rtt_ms):
    (measurement,) = read_ping(capture(name)).measurements

    assert (measurement.rtt_avg_ms, measurement.loss_percent) == (rtt_ms, 0)


def test_outside_samples_of_what_the_engine_runs():
    if not OUTSIDE.is_dir():
        pytest.skip("no folder of outside samples")
    checked = 0
    for name, expected in json.loads((OUTSIDE / "expected.json").read_text()).items():
        is_one_tcp_run = expected["protocol"] != "udp" and len(expected["measurements"]) < 2
        is_iperf3 = "iperf3-json" in name and name.endswith(".json") and is_one_tcp_run
        if is_iperf3 or (name.startswith("ping-") and "windows" not in name):
            reading = (read_iperf3 if is_iperf3 else read_ping)((OUTSIDE / "files" / name).read_text())
            assert reading.outcome == expected["outcome"], name
            for read, figures in zip(reading.measurements, expected["measurements"], strict=True):
                assert {key: getattr(read, key) for key in figures} == pytest.approx(figures), name
            checked += 1
    assert checked >= 10


def test_a_32_bit_counter_may_wrap():
    counters = read_counters("  eth0:4294967290 1 0 0 0 0 0 0 500 1 0 0 0 0 0 0")

    assert Counters(10, 700).since(counters["eth0"]) == (16, 200)


def test_the_segment_size_comes_from_the_data_socket():
    control = "\t cubic mss:1448 rcvmss:536 bytes_acked:4 bytes_received:160"
    data = "\t cubic mss:1448 rcvmss:1368 advmss:1448 bytes_received:4000000"

    assert read_segment_bytes(f"{control}\n{data}", sending=False) == 1368
    assert read_segment_bytes(control, sending=False) is None
