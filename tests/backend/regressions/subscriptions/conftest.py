from tests.support.watching import clock  # noqa: F401
