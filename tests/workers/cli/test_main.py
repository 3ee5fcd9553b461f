import pytest

from tests.support.services import Tunnelbench
from workers.cli.main import COMMANDS


@pytest.fixture
def tunnelbench(tmp_path):
    return Tunnelbench(tmp_path / "home")


def test_help_lists_every_command_without_loading_django(tmp_path):
    finished = Tunnelbench(tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).run("--help")
    listed = [line.split()[0] for line in finished.stdout.partition("Commands:\n")[2].splitlines()]
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert listed == list(COMMANDS)
    assert "click" in imported
    assert not {"django", "celery"} & imported


def test_options_without_a_command_go_to_up(tunnelbench):
    assert "Usage: tunnelbench up" in tunnelbench.run("--no-lab", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fly"], "No such command 'fly'"),
        (["up", "--port", "70000"], "not in the range"),
        (["test", "--quick", "--long"], "either --quick or --long"),
        (["serve", "web"], "Set TUNNELBENCH_DATABASE_URL and TUNNELBENCH_REDIS_URL"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(tunnelbench, arguments, message):
    finished = tunnelbench.run(*arguments)
    assert finished.returncode != 0
    assert message in finished.stderr
    assert "Traceback" not in finished.stderr
    assert finished.stdout == ""


@pytest.mark.slow
def test_manage_works_on_a_home_that_was_never_up(tunnelbench):
    assert tunnelbench.manage("dbshell", "--", "-Atc", "SELECT count(*) > 0 FROM django_migrations") == "t\n"
