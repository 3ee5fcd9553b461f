import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.readers.iperf.iperf2 import read_iperf2
from backend.bench.readers.iperf.iperf3 import read_iperf3
from backend.bench.readers.iperf.rows import IperfRow, sum_intervals
from backend.bench.readers.kernel import Counters, Window, counters_between, read_segments, read_temperature_c
from backend.bench.readers.openssl import read_cipher_speed_bps
from backend.bench.readers.paste import read_paste
from backend.bench.readers.ping import read_ping
from tests.support.tool_output import OUTSIDE, capture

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
    then = "  eth0:4294967290 1 0 0 0 0 0 0 500 1 0 0 0 0 0 0"
    now = "  eth0:      10 2 1 2 0 0 0 0 700 4 3 4 0 0 0 0"

    assert counters_between(then, now) == {"eth0": Counters(16, 200, 1, 3, drops=10)}


def test_the_segment_size_comes_from_the_data_socket():
    control = "\t cubic mss:1448 rcvmss:536 bytes_acked:4 bytes_received:160 data_segs_in:4"
    data = "\t cubic mss:1448 rcvmss:1368 advmss:1448 bytes_received:4000000 data_segs_in:2925"

    assert read_segments(f"{control}\n{data}", sending=False) == (1368, 4000000, 2925, 0)
    assert read_segments(f"{data} rcv_ooopack:12", sending=False).out_of_order == 12
    assert read_segments(control, sending=False) is None


def test_segments_smaller_than_the_kernels_first_guess_are_not_taken_for_it():
    data = "\t bbr mss:76 pmtu:1500 rcvmss:88 advmss:76 bytes_received:3382045 data_segs_in:44502"

    assert read_segments(data, sending=False).full_bytes == 76


def test_load_is_each_cores_share_between_two_snapshots():
    def snapshot(uptime, first_core, second_core, daemon_ticks):
        daemon = f"77 (a (b) c) S 1 1 1 0 -1 0 0 0 0 0 {daemon_ticks} 0 0 20 0 1 0 5 6"
        return f"@@snapshot\n{uptime} 1.00\ncpu  9 9 9 9 9 9 9 9\ncpu0 {first_core}\ncpu1 {second_core}\n{daemon}\n"

    window = Window.read(
        snapshot("10.00", "100 0 100 500 0 0 50 0 0 0", "0 0 0 700 0 0 0 0 0 0", "10 10")
        + snapshot("12.00", "180 20 140 500 0 10 100 0 0 0", "0 0 0 880 20 0 0 0 0 0", "110 50")
    )

    assert [tuple(dict(core).values()) for core in window.load.cores] == [(50, 20, 25, 100), (0, 0, 0, 0)]
    assert window.load.busiest_process_percent == 70
    assert Window.read(snapshot("10.00", "1 1 1 1 1 1 1", "1 1 1 1 1 1 1", "1 1")) is None


def test_a_sensor_that_reads_nonsense_is_left_out():
    assert read_temperature_c("temperature 61500\ntemperature -273150\ntemperature 255000") == 61.5
    assert read_temperature_c("") is None


def interval(start_s, end_s, carried_bytes, expected, lost):
    return IperfRow("1", start_s, end_s, carried_bytes, expected_packets=expected, lost_packets=lost)


def test_intervals_leave_out_the_warm_up_and_the_last_scrap():
    intervals = [interval(0, 1, 9000, 10, 9), interval(1, 2, 1000, 10, 1), interval(2, 3, 3000, 30, 0)]

    measurement = sum_intervals([*intervals, interval(3, 3.1, 5000, 5, 5)], warmup_s=1, end_s=3)

    assert (measurement.receiver_bps, measurement.loss_percent) == (16000, 2.5)


def test_udp_that_stopped_arriving_has_no_figure_though_none_was_counted_as_lost():
    intervals = [interval(at, at + 1, 1000 * (at < 4), 10 * (at < 4), 0) for at in range(10)]

    assert sum_intervals(intervals, warmup_s=1, end_s=10) is None


@pytest.mark.parametrize(("printed", "outcome"), [(12, "ok"), (11, "ok"), (8, "failed")])
def test_iperf2_that_fell_silent_before_the_end_has_no_figure(printed, outcome):
    row = "20260101000003,198.18.0.2,5001,198.18.0.1,40000,1,{}.0-{}.0,125000,1000000\n"
    listener = "".join(row.format(at, at + 1) for at in range(printed))

    assert read_iperf2(listener, "", warmup_s=2, end_s=12).outcome == outcome


def test_iperf2s_caller_alone_gives_no_figure():
    caller = "20260101000003,198.18.0.1,40000,198.18.0.2,5001,1,0.0-3.0,396900,1052680"

    assert read_iperf2("", caller, warmup_s=0, end_s=3).outcome == "failed"


def test_openssl_counts_bytes_for_each_block_size():
    output = "+DT:bf-cbc:3:16\n+H:16:64:256:1024:8192\n+F:22:bf-cbc:100.00:200.00:300.00:62500000.00:7.00\n"

    assert read_cipher_speed_bps(output) == 500e6
    assert read_cipher_speed_bps("speed: bf-cbc is an unknown cipher or digest") is None


def test_streams_that_end_at_different_times_are_added_over_the_longest():
    rows = [
        "20270102120002,192.0.2.1,5001,192.0.2.2,40001,1,0.0-2.0,1250000,5000000",
        "20270102120003,192.0.2.1,5001,192.0.2.2,40002,2,0.0-3.0,2500000,6666667",
    ]
    [reading] = read_paste("\n".join(rows).encode()).readings
    assert reading.measurements[0].receiver_bps == pytest.approx(10e6)
