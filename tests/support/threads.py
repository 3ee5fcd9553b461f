from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection


def all_at_once(action, count):
    """What `action` returned in each of `count` threads, each with a database connection of its own."""
    barrier = Barrier(count)

    def run(_):
        try:
            connection.ensure_connection()
            barrier.wait(60)
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
