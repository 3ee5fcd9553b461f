from collections import Counter

import pytest

from backend.inventory.models import Firmware, HardwareModel
from backend.public.studies.transcripts import load_published, studies
from backend.results.models import Result


def results_of(slug):
    return [entry.result for entry in studies()[slug].entries]


def with_caveat(slug, code):
    return [each for each in results_of(slug) if code in [caveat.code for caveat in each.caveats]]


def test_each_study_has_all_of_its_results():
    assert [len(study.entries) for study in studies().values()] == [63, 48, 16, 11, 3]


@pytest.mark.slow
def test_loading_again_changes_nothing_and_undoes_no_withdrawal(db):
    def everything():
        return [list(table.objects.order_by("pk").values()) for table in (Result, HardwareModel, Firmware)]

    assert not Result.objects.exists()
    Result.objects.filter(pk=load_published()[0].pk).update(visibility="withdrawn")
    before = everything()
    load_published()
    assert everything() == before
    assert Counter(row["origin"] for row in before[0]) == {"published": 141}
    assert all(row["credit"] and "authors' own terms" in row["licence"] for row in before[0])


def test_no_date_passes_for_exact():
    assert sum(len(with_caveat(slug, "date-approximate")) for slug in studies()) == 141


def test_the_17_results_that_beat_their_baseline_say_so():
    results = results_of("wr841n-v9-tunnels")
    baseline = {each.payload_bytes: each.throughput_bps for each in results if each.tunnel == "none"}
    faster = [each for each in results if each.throughput_bps > baseline[each.payload_bytes]]
    assert len(faster) == 17
    assert faster == with_caveat("wr841n-v9-tunnels", "beats-baseline")


def test_fou_has_a_firmware_of_its_own():
    firmware = {each.tunnel: each.firmware for each in results_of("wr841n-v9-tunnels")}
    assert firmware["fou"] != firmware["ipip"] == firmware["none"]


def test_an_idle_round_trip_does_not_pass_for_one_under_load():
    for each in results_of("wrt54gl-factorial"):
        assert (each.direction, each.rtt_ms, each.link_utilisation_percent) == ("download", None, None)
        assert each.conditions.idle_rtt_ms > 1


def test_the_overlays_are_virtual_and_their_faults_are_failures():
    results = results_of("ovs-overlays")
    assert all(each.virtual for each in results)
    assert [each.throughput_bps for each in results if each.status == "failed"] == [759, 3.15e6, 4.19e6]
    assert [each.throughput_bps for each in with_caveat("ovs-overlays", "offload-fault")] == [3.15e6, 4.19e6]
