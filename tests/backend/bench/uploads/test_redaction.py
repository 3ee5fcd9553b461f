import pytest

from backend.bench.uploads.redaction import public_text, redact


@pytest.mark.parametrize(
    "cookie", ["attic.1487014141.570141.2f10aa7723f", "a-name-that-fills-the-whole-cookie-1"]
)
def test_old_iperf3s_cookie_does_not_give_the_host_name_away(cookie):
    assert redact(f'"cookie":\t"{cookie}",', {}) == '"cookie":\t"[host]",'


def test_a_random_cookie_stays():
    text = '"cookie":\t"btk5mepqgwravo3eqyk47bi3ri7qo7tyqaep",'

    assert redact(text, {}) == text


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("--- estadísticas de ping de attic ---", "attic"),
        ("--- statistiche ping attic ---", "attic"),
        ('"host": "cafe"', "cafe"),
        ("Binding to local address attic", "attic"),
        ("64 bytes from fe80::1%enx00e04c680001: icmp_seq=1", "00e04c680001"),
    ],
)
def test_names_are_found_in_less_usual_places(text, private):
    assert private not in public_text(text)
