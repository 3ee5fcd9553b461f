import backend  # noqa: F401  (its warning filter must be in place before any module here imports asyncssh)
