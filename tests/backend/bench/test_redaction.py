import pytest

from backend.bench.redaction import redact


@pytest.mark.parametrize(
    "cookie", ["attic.1487014141.570141.2f10aa7723f", "a-name-that-fills-the-whole-cookie-1"]
)
def test_old_iperf3s_cookie_does_not_give_the_host_name_away(cookie):
    assert redact(f'"cookie":\t"{cookie}",', {}) == '"cookie":\t"[host]",'


def test_a_random_cookie_stays():
    text = '"cookie":\t"btk5mepqgwravo3eqyk47bi3ri7qo7tyqaep",'

    assert redact(text, {}) == text
