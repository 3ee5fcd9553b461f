import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.devices import model_names
from backend.bench.devices.facts import Model
from backend.inventory.models import HardwareModel
from backend.inventory.services.catalogue import record_model
from backend.inventory.services.matching import find_model, similar_models
from backend.results.models import Result
from tests.support.records import make_result, make_user, store
from tests.support.threads import all_at_once

WR841 = {"vendor": "TP-Link", "name": "TL-WR841N/ND", "revision": "v9"}
C7 = {"vendor": "TP-Link", "name": "Archer C7", "revision": "v2"}
PC = {"name": "Mini PC", "soc": "Intel(R) N100", "board_name": "maker-mini-pc"}


def known(**fields):
    return record_model(Model(**fields), virtual=False)


def contribute(model, user=None):
    return store(make_result(model=model), origin="community", submitter=user or make_user())[0]


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        (WR841, {"name": "WR841N v9"}),
        (WR841, {"name": "tplink tl-wr841nd ver. 9.0"}),
        (WR841, {"vendor": "TP-LINK", "name": "WR841N", "revision": "V9"}),
        ({"name": "WR841N v9"}, {"name": "TP-Link TL-WR841N/ND v9"}),
        ({"vendor": "GL.iNet", "name": "GL-MT1300"}, {"vendor": "GL-iNet", "name": "MT1300"}),
        (C7 | {"soc": "Qualcomm Atheros QCA9558"}, C7 | {"soc": "QCA955X"}),
        (C7 | {"board_name": "tplink,archer-c7-v2"}, {"name": "Mine", "board_name": "tplink,archer-c7-v2"}),
        ({"vendor": "FriendlyARM", "name": "NanoPi R2S"}, {"vendor": "NanoPi", "name": "R2S"}),
        (PC, {"name": "mini pc", "soc": "Intel N100"}),
    ],
)
def test_spellings_of_one_model_match(db, stored, asked):
    row = known(**stored)
    assert find_model(Model(**asked), virtual=False) == row
    assert find_model(Model(**asked), virtual=True) is None


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        (WR841, {"name": "WR841N v8"}),
        (WR841, {"name": "TP-Link TL-WR841N"}),
        (WR841, {"name": "TP-Link TL-WR841HP v9"}),
        ({"name": "WR841N v11"}, {"name": "WR841N v1.1"}),
        ({"name": "SmartBox TURBO"}, {"name": "SmartBox TURBO+"}),
        ({"vendor": "Routerich", "name": "AX3000"}, {"name": "AX3000"}),
        ({"vendor": "Cudy", "name": "WR1300"}, {"vendor": "Other", "name": "WR1300"}),
        (C7 | {"board_name": "archer-c7"}, C7 | {"revision": "v1", "board_name": "archer-c7"}),
        (C7 | {"soc": "MT7621"}, C7 | {"soc": "QCA9558"}),
        (PC, PC | {"soc": "Intel(R) N150"}),
        (PC, PC | {"soc": None}),
        ({"name": "MacBook Pro", "soc": "Apple M2 Max"}, {"name": "MacBook Pro", "soc": "Apple M3 Max"}),
        ({"name": "R210", "cpu": "Intel Xeon L3426"}, {"name": "R210", "cpu": "Intel Xeon X3450"}),
        *(
            ({"name": "One", "board_name": board}, {"name": "Two", "board_name": board})
            for board in ("default-string-default-string", "qemu-standard-pc-q35", "mediatek,mt7981-rfb")
        ),
    ],
)
def test_different_models_stay_apart(db, stored, asked):
    row = known(**stored)
    assert find_model(Model(**asked), virtual=False) is None
    assert known(**asked) != row


def test_a_name_that_fits_two_models_matches_neither(db):
    both = {known(vendor=vendor, name="WR1300") for vendor in ("Cudy", "Other")}
    assert find_model(Model(name="WR1300"), virtual=False) is None
    assert set(similar_models("wr 1300", 5)) == both


def test_the_board_name_comes_before_the_name_and_an_alias_counts(db):
    plain, ubi = known(name="E8450"), known(name="E8450 UBI", board_name="linksys,e8450-ubi")
    plain.aliases = ["Belkin RT3200"]
    plain.save(update_fields=["aliases"])
    assert find_model(Model(name="E8450", board_name="linksys,e8450-ubi"), virtual=False) == ubi
    assert find_model(Model(name="RT3200"), virtual=False) == plain


def test_a_contributor_cannot_change_a_model_that_others_share(db):
    known(**C7, board_name="tplink,archer-c7-v2")
    contribute({"name": "Novel X100"})
    before = list(HardwareModel.objects.values())
    claims = {"soc": "Made up", "port_speed_bps": 10**10, "board_name": "other,board"}
    contribute(C7 | claims)
    contribute({"name": "Novel X100"} | claims)
    assert list(HardwareModel.objects.values()) == before


def test_a_contributor_corrects_their_own_proposal_and_the_lab_overrules_it(db):
    author = make_user()
    contribute(C7 | {"cores": 4}, author)
    assert contribute(C7 | {"cores": 2}, author).model.cores == 2
    row = known(**C7, cores=1)
    assert (row.cores, row.proposed) == (1, True)


def test_a_proposal_does_not_capture_another_models_board_name(db):
    wrong = contribute({"name": "Novel X100", "board_name": "tplink,archer-c7-v2"}).model
    assert known(**C7, board_name="tplink,archer-c7-v2") != wrong


def test_a_withdrawn_proposal_is_not_found_but_can_be_proposed_again(db):
    first = contribute(WR841)
    Result.objects.update(visibility="withdrawn")
    assert (find_model(Model(**WR841), virtual=False), similar_models("WR841N", 5)) == (None, [])
    assert contribute(WR841).model == first.model


def test_matching_is_one_query_on_the_index(db):
    with CaptureQueriesContext(connection) as queries:
        find_model(Model(**WR841), virtual=False)
    (query,) = queries
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
        cursor.execute(f"EXPLAIN {query['sql']}")
        assert "models_by_key" in str(cursor.fetchall())


@pytest.mark.slow
def test_ingests_at_once_propose_one_model(transactional_db):
    names = ["TP-Link TL-WR841N v9", "WR841N v9", "tplink wr841n V9", "TL-WR841N/ND v9"]
    rows = all_at_once(lambda: contribute({"name": names.pop()}), 4)
    assert {row.model_id for row in rows} == {HardwareModel.objects.get().pk}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(max_size=200))
def test_any_name_has_keys_that_fit_the_index(name):
    keys = model_names.name_keys(name) | model_names.search_words(name)
    assert model_names.name_key(name) in keys
    assert all(len(key.encode()) < 2600 for key in keys)
