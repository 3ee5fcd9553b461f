import warnings

# asyncssh names DSA's classes as it loads. Users would see the warning on every command, and can do nothing about it.
warnings.filterwarnings("ignore", message="DSA is deprecated", module="asyncssh")
