from workers.engine import setup


async def test_a_pattern_is_found_or_not():
    assert await setup.is_found(r"(?m)^é \d+$", "\0\né 12\n")
    assert not await setup.is_found("opened", "closed")


async def test_a_search_that_would_take_hours_is_given_up(monkeypatch):
    monkeypatch.setattr(setup, "SEARCH_CPU_LIMIT_S", 0.1)
    assert not await setup.is_found(r"(?s)(?=.*established)", "\n" * 2**21)
