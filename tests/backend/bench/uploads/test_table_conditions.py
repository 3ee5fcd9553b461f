"""What a table states beside its figures is kept, and what it sums up is no router."""

import pytest
from openpyxl.comments import Comment

from backend.bench.errors import UserError
from backend.bench.results.conditions import Conditions
from tests.support.tables import as_csv, as_markdown, as_xlsx, read

CAKE = {"sqm": True, "other": {"Queue discipline": "cake"}}
FIELDS = ("sqm", "wan", "flow_offloading", "packet_steering", "nat", "tuned", "other")
HEADER = ["Router", "Mbit/s"]


def stated(found):
    return [
        {
            name: value
            for name in FIELDS
            if (value := getattr(each.conditions, name)) != getattr(Conditions(), name)
        }
        for each in found.report.results
    ]


def required(found):
    return [
        each.key for each in found.questions if each.required and each.key in ("titles", "totals", "hidden")
    ] + [each.key for each in found.questions if each.required and each.key.startswith("column_")]


def rates(found):
    return [each.throughput_bps / 1e6 for each in found.report.results]


def test_sqm_wan_and_dco_columns_give_four_set_ups():
    found = read(
        "Router,Tunnel,SQM,WAN,DCO,Throughput (Mbit/s)\n"
        "Linksys E8450,WireGuard,off,DHCP,,450\n"
        "Linksys E8450,WireGuard,cake,PPPoE,,260\n"
        "Linksys E8450,OpenVPN AES-256-GCM,off,DHCP,no,95\n"
        "Linksys E8450,OpenVPN AES-256-GCM,off,DHCP,yes,440\n"
    )

    plain = {"sqm": False, "wan": "ethernet"}
    assert stated(found) == [plain, CAKE | {"wan": "pppoe"}, plain, plain]
    assert [each.conditions.datapath for each in found.report.results[2:]] == ["userspace", "kernel"]
    assert not any("dco" in note for note in found.notes)


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("SQM", "Yes", {"sqm": True}),
        ("SQM enabled?", "0", {"sqm": False}),
        ("QoS", "\u2713", {"sqm": True}),
        ("SQM", "none", {"sqm": False}),
        ("SQM", "fq_codel", {"sqm": True, "other": {"Queue discipline": "fq_codel"}}),
        ("SQM", "download only", {"other": {"SQM": "download only"}}),
        ("WAN", "PPPoE (VLAN 7)", {"wan": "pppoe", "other": {"WAN": "PPPoE (VLAN 7)"}}),
        ("Power plan", "eco", {"other": {"Power plan": "eco"}}),
        ("Without SQM", "yes", {"sqm": False}),
        ("PPPoE", "nein", {"wan": "ethernet"}),
        ("WAN", "static", {"wan": "ethernet"}),
        ("WAN", "LTE", {"other": {"WAN": "LTE"}}),
        ("Flow offloading", "HW", {"flow_offloading": "hardware"}),
        ("flow_offloading", "software", {"flow_offloading": "software"}),
        ("Offloading", "off", {"flow_offloading": "off"}),
        ("Offloading", "on", {"tuned": True, "other": {"Flow offloading": "on"}}),
        ("HW offload", "no", {"other": {"Hardware offloading": "off"}}),
        ("Packet steering", "enabled", {"packet_steering": True}),
        ("NAT", "no", {"nat": False}),
        ("Packet size", "IMIX", {"other": {"Packet size": "IMIX"}}),
        ("Governor", "performance", {"other": {"Governor": "performance"}}),
        ("MTU", "1280", {"other": {"MTU": "1280"}}),
        ("Far end", "10.1.2.3", {"other": {"Far end": "[address]"}}),
        ("", "turbo", {"other": {"Column 2": "turbo"}}),
        ("Setup", "cake + PPPoE", CAKE | {"wan": "pppoe"}),
        ("Setup", "SQM no offloading", {"sqm": True, "flow_offloading": "off"}),
        ("Setup", "without SQM and offloading", {"other": {"Setup": "without SQM and offloading"}}),
        ("Note", "with cake", CAKE),
        ("Note", "in the attic", {}),
        ("Tested by", "ann", {}),
        ("Link", "https://example.org/1", {}),
        ("CPU load", "93%", {}),
    ],
)
def test_a_column_states_a_condition(heading, cell, expected):
    assert stated(read(as_csv([["Router", heading, "Mbit/s"], ["R1", cell, 5]]))) == [expected]


def test_hardware_offloading_outranks_the_software_offloading_that_it_needs():
    found = read("HW offloading,SW offloading,Mbit/s\nyes,yes,900\nno,yes,500\nno,no,200")

    assert [each["flow_offloading"] for each in stated(found)] == ["hardware", "software", "off"]


@pytest.mark.parametrize(
    "table",
    [
        "Router;WireGuard (Mbit/s);WireGuard with cake (Mbit/s)\nR1;905;520",
        "Router;WireGuard (Mbit/s);WireGuard (Mbit/s, cake)\nR1;905;520",
        "Router;Mbit/s;With cake (Mbit/s)\nR1;905;520",
        "Router;Mbit/s\nR1;905\nR1;520 (cake)",
        "Router;Speed\nR1;905 Mbit/s\nR1;520 Mbit/s with cake",
        "Router;Mbit/s\nR1;905\nR1 (with cake);520",
        "Tunnel;Mbit/s\nWireGuard;905\nWireGuard + cake;520",
        "Firmware;Mbit/s\nOpenWrt 24.10.0;905\nOpenWrt 24.10.0, SQM cake;520",
        "Router;SoC;Mbit/s\nR1;A;905\nWith cake;;\nR1;A;520",
        "Router;Mbit/s\nR1;905\n# with cake\nR1;520",
        f"{as_markdown([HEADER, ['R1', 905]])}\n## With cake\n\n{as_markdown([HEADER, ['R1', 520]])}",
        as_xlsx(
            [HEADER, ["R1", 905], ["R1", 520]],
            change=lambda sheet: setattr(sheet["B3"], "comment", Comment("Ann:\nwith cake", "Ann")),
        ),
    ],
    ids=lambda table: table if isinstance(table, str) else "comment",
)
def test_a_condition_is_read_wherever_it_stands(table):
    found = read(table, table="all")

    assert (rates(found), stated(found)) == ([905, 520], [{}, CAKE])
    assert len({(str(each.model), str(each.firmware), each.tunnel) for each in found.report.results}) == 1


def sheets(*names):
    titles = iter(names)
    tables = ([HEADER, ["R1", rate]] for rate in (905, 520))
    return as_xlsx(*tables, change=lambda sheet: setattr(sheet, "title", next(titles)))


def test_a_sheets_name_states_a_condition():
    assert stated(read(sheets("no SQM", "cake"), table="all")) == [{"sqm": False}, CAKE]
    assert stated(read(sheets("no SQM", "cake"), table="2")) == [CAKE]


def test_a_packets_size_is_read_from_a_column_or_a_heading():
    for table in ("Packet size,Mbit/s\n64,9\n1400,90", "UDP 64 B (Mbit/s),UDP 1400 bytes (Mbit/s)\n9,90"):
        results = read(table, payload="full").report.results

        assert [(each.payload_bytes, each.conditions.full_packets) for each in results] == [
            (64, None),
            (1400, None),
        ]


def test_dco_is_openvpns_alone_and_its_cipher_is_asked_once():
    table = "OpenVPN DCO,WireGuard (Mbit/s),OpenVPN (Mbit/s)\nno,900,190\nyes,901,880"
    found = read(table, openvpn_cipher="aes-256-gcm")

    assert [each.options.get("dco") for each in found.report.results] == [None, False, None, True]
    assert [each.key for each in found.questions if "cipher" in each.key or "dco" in each.key] == [
        "openvpn_cipher"
    ]


@pytest.mark.parametrize(
    ("table", "key", "other"),
    [
        ("Router,Note,Mbit/s\nR1,,905\nR1,overclocked,520", "column_2", {"Note": "overclocked"}),
        ("Router,Source,Mbit/s\nR1,LAN,905\nR1,router,520", "column_2", {"Source": "router"}),
        ("Router,Note,Mbit/s\nR1,,905\nR2,SQM never worked,520", "column_2", {"Note": "SQM never worked"}),
        (sheets("Before", "After"), "titles", {"Title": "After"}),
    ],
    ids=range(4),
)
def test_an_aside_that_may_be_a_condition_is_asked_about(table, key, other):
    assert required(read(table, table="all")) == [key]
    assert stated(read(table, table="all", **{key: "condition"}))[1] == {"other": other}
    assert stated(read(table, table="all", **{key: "ignore"})) == [{}, {}]


def test_repeats_stay_repeats():
    assert stated(read("Router,Run,CPU (%),Mbit/s\nR1,1,91,905\nR1,2,93,903")) == [{}, {}]
    found = read("Run 1 (Mbit/s),Run 2 (Mbit/s)\n905,903", column_1="throughput", column_2="throughput")
    assert stated(found) == [{}, {}]


def test_columns_of_rates_keep_the_headings_that_were_not_understood():
    table = "Stock (Mbit/s),Turbo (Mbit/s),With SQM\n500,700,300 Mbit/s"
    found = read(table, **{f"column_{number}": "throughput" for number in (1, 2, 3)})

    assert required(read(table)) == ["column_1", "column_2", "column_3"]
    assert stated(found) == [{"other": {"Heading": "Stock"}}, {"other": {"Heading": "Turbo"}}, {"sqm": True}]


def test_conditions_in_a_second_header_are_not_lost():
    with pytest.raises(UserError, match="second header"):
        read(",Plain,,Shaped,\nRouter,up (Mbps),down (Mbps),up (Mbps),down (Mbps)\nR1,1,2,3,4")


def test_too_many_unknown_conditions_can_be_left_out():
    table = as_csv([["Mbit/s", *(f"Knob {n}" for n in range(21))], [5, *["on"] * 21]])

    assert "can have 20 conditions" in read(table).questions[-1].help
    assert len(stated(read(table, column_2="ignore"))[0]["other"]) == 20


ROUTERS = "Gerät;Firmware;WireGuard (Mbit/s)\nLinksys E8450;24.10.0;390,5\nNetgear WAX202;24.10.0;140,5\n"


def test_totals_with_common_names_are_left_out():
    found = read(f"{ROUTERS}Mittelwert;;265,5\nSumme;;531,0\nMax;;390,5\n")

    assert rates(found) == [390.5, 140.5]
    assert sum("is a summary" in note for note in found.notes) == 3


@pytest.mark.parametrize(
    "row",
    ["Keskiarvo;;265,5", "\u5408\u8ba1;24.10.0;531", "Valeur la plus haute;;390,5", "\u00c9cart type;;176,8",
     "Alle 2 Router;;266", "Painotettu;;300", "Beide zusammen (n=2);;0,531 Gbit/s"],
)  # fmt: skip
def test_totals_in_any_language_are_asked_about(row):
    assert required(read(ROUTERS + row)) == ["totals"]
    assert rates(read(ROUTERS + row, totals="skip")) == [390.5, 140.5]
    assert len(rates(read(ROUTERS + row, totals="keep"))) == 3


@pytest.mark.parametrize(
    "table",
    [
        "Router,Mbit/s\nKaikki reitittimet,150\nR1,100\nR2,200",
        "Router,Mbit/s\nR1,100\nR1,200\nR1 keskiarvo,150",
        "Firmware,Mbit/s\n24.10 rc1,100\n24.10 rc1,200\n,150\n,300\n,200",
        "Router,Mbit/s\nR1,100\nR2,200\nFastest: R2,200",
        "Router,Run,Mbit/s\nR1,1,100\nR1,2,200\nR1,avg,150",
        "Run,Mbit/s\n1,100\n2,200\nkeskiarvo,150",
    ],
)
def test_totals_at_the_top_or_under_a_routers_name(table):
    counter = {"column_2": "ignore"} if ",Run," in table else {"column_1": "ignore"} if "Run" in table else {}

    assert rates(read(table, totals="skip", **counter)) == [100, 200]


def test_routers_whose_figures_happen_to_fit_are_not_asked_about():
    table = "Router,Mbit/s\nAcme R1,100\nAcme R2,940\nAcme R3,520\nAcme Max X1,940\nTurris Omnia,333"

    assert len(rates(read(table))) == 5


WIDE = [["Router", "SQM", "WireGuard (Mbit/s)", "GRE (Mbit/s)"], ["R1", "off", 1, 2], ["R2", "on", 3, 4]]


@pytest.mark.parametrize(
    ("hide", "shown"),
    [
        (lambda sheet: setattr(sheet.row_dimensions[2], "hidden", True), [3, 4]),
        (lambda sheet: setattr(sheet.column_dimensions["D"], "hidden", True), [1, 3]),
    ],
)
def test_hidden_figures_are_asked_about(hide, shown):
    workbook = as_xlsx(WIDE, change=hide)

    assert required(read(workbook)) == ["hidden"]
    assert rates(read(workbook, hidden="skip")) == shown
    assert rates(read(workbook, hidden="keep")) == [1, 2, 3, 4]


def test_a_hidden_condition_still_counts():
    found = read(as_xlsx(WIDE, change=lambda sheet: setattr(sheet.column_dimensions["B"], "hidden", True)))

    assert [each["sqm"] for each in stated(found)] == [False, False, True, True]
    assert "Column 'SQM' is hidden" in found.notes[0]


def test_a_hidden_sheet_is_asked_about():
    def hide(sheet):
        sheet.sheet_state = "hidden" if sheet.title == "S2" else "visible"

    workbook = as_xlsx([HEADER, ["R1", 1]], [HEADER, ["R2", 2]], change=hide)

    assert required(read(workbook, table="all")) == ["hidden"]
    assert rates(read(workbook, table="all", hidden="skip")) == [1]
    assert read(as_xlsx([["About"]], [HEADER, ["R2", 2]], change=hide)).report is None


def test_a_table_without_dates_has_none():
    assert read("Date,Mbit/s\n,5\n2024-03-31,6").report.results[0].measured_at is None


def test_a_firmwares_kernel_and_remark_are_kept():
    found = read(
        "Firmware;Mbit/s\nOpenWrt (kernel 6.6);5\nOpenWrt 24.10.0 (NSS build);6\n24.10 snapshot r28000-abc;7\n"
        "OpenWrt (snapshot);8"
    )

    assert [(each.firmware.version, each.firmware.kernel) for each in found.report.results] == [
        (None, "6.6"),
        ("24.10.0", None),
        ("24.10-SNAPSHOT", None),
        ("SNAPSHOT", None),
    ]
    assert stated(found) == [{}, {"other": {"Firmware": "NSS build"}}, {}, {}]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Fecha", "2025-03-01"),
        ("Testdatum", "22.04.2025"),
        ("Link", "example.org/t/1"),
        ("Additional notes", "runs hot"),
        ("Anmerkungen", "wird warm"),
        ("Remarques", "chauffe"),
        ("Koszt", "100 \u20ac"),
        ("Versuch", "2"),
        ("RAM", "512 MB"),
        ("Transfer", "540 MBytes"),
        ("Std dev", "3.1"),
        ("Router CPU %", "90"),
    ],
)
def test_what_is_no_set_up_keeps_no_results_apart(heading, cell):
    found = read(as_csv([["Router", heading, "Mbit/s"], ["R1", cell, 5]]))

    assert (stated(found), required(found)) == ([{}], [])


def test_a_code_name_or_a_target_is_no_condition():
    assert stated(read("Firmware;Mbit/s\nDebian 12 (bookworm);5\nOpenWrt 23.05.5 ath79/generic;6")) == [
        {},
        {},
    ]


@pytest.mark.parametrize(("on", "off"), [("s\u00ed", "no"), ("tak", "nie"), ("on (500/50)", "off")])
def test_a_shaped_row_is_not_ranked_as_a_plain_one(on, off):
    assert [each["sqm"] for each in stated(read(f"SQM;Mbit/s\n{on};5\n{off};6"))] == [True, False]


@pytest.mark.parametrize(
    "table",
    [
        "Router,Mbit/s\nR1,100\nR2,200\nMT7621 average,150",
        "Router,Mbit/s\nR1,100\nR2,200\n95th percentile,195",
        "Router,Mbit/s\nR1,100\nR2,200\nWeighted mean of both,170",
        "Run,Mbit/s\n1,100\n2,200\n,300",
    ],
)
def test_a_total_that_looks_like_a_row_is_asked_about(table):
    assert required(read(table)) == ["totals"]
    assert rates(read(table, totals="skip")) == [100, 200]


@pytest.mark.parametrize(
    "table",
    [
        *(
            f"Router,Mbit/s\nR1,100\nR2,200\n{name},195"
            for name in ("P95", "p99.9:", "P90 (all)", "Q3", "95th", "95th pct", "95%ile", "R2 P95", "Avg2")
        ),
        "Router,Mbit/s\nP95,195\nR1,100\nR2,200",
    ],
)
def test_a_percentile_does_not_pass_as_a_router(table):
    assert required(read(table)) == ["totals"]
    assert rates(read(table, totals="skip")) == [100, 200]
    assert len(rates(read(table, totals="keep"))) == 3


def test_a_percentile_does_not_pass_as_a_repeat():
    table = "Router,Run,Mbit/s\nR1,1,100\nR1,2,200\nR1,P95,195"

    assert "totals" in required(read(table, column_2="ignore"))
    assert rates(read(table, column_2="ignore", totals="skip")) == [100, 200]


def test_routers_whose_names_end_like_a_percentile_raise_no_percentile_question():
    assert rates(read("Router,Mbit/s\nR1,100\nHuawei Q2,210\nThinkPad P50,940")) == [100, 210, 940]


def test_routers_that_fill_the_link_are_no_maximum():
    table = "Router,Mbit/s\nRaspberry Pi 4,940\nAcme R1,450\nAcme R2,940\nTurris Omnia,940\n"

    assert len(rates(read(table + "Acme Blue Box,300\n" * 3))) == 7
