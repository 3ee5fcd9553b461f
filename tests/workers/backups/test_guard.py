import pytest

from backend.bench.errors import UserError
from backend.config import paths
from backend.config.restore_guard import keep_restores_out, keeping_sites_out, unfinished_mark


def test_a_process_that_has_loaded_the_settings_keeps_a_restore_out():
    with pytest.raises(UserError, match="tunnelbench is running"), keeping_sites_out(paths.home()):
        pass


def test_no_site_starts_during_a_restore(tmp_path):
    with keeping_sites_out(tmp_path), pytest.raises(UserError, match="is being restored"):
        keep_restores_out(tmp_path)


def test_no_site_starts_after_an_unfinished_restore(tmp_path):
    unfinished_mark(tmp_path).touch()

    with pytest.raises(UserError, match="has not finished"):
        keep_restores_out(tmp_path)
