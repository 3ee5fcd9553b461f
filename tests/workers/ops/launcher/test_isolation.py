import socket
import subprocess
from pathlib import Path

import pytest
from django.db import connection


def test_tests_have_no_route_off_the_machine():
    for family in ("-4", "-6"):
        assert subprocess.check_output(["ip", family, "route", "show", "default"]) == b""


def test_sysfs_shows_the_tests_own_network():
    listed = {link.name for link in Path("/sys/class/net").iterdir()}
    assert listed == {name for _, name in socket.if_nameindex()}


@pytest.mark.django_db
def test_the_test_database_listens_on_no_tcp_port():
    with connection.cursor() as cursor:
        cursor.execute("SHOW listen_addresses")
        assert cursor.fetchone() == ("",)
