import json
from collections import defaultdict


def examined(tunnelbench):
    """The exit status, and the texts by outcome and check."""
    done = tunnelbench.run("doctor", "--json")
    assert done.stderr == ""
    found = defaultdict(str)
    for each in json.loads(done.stdout)["findings"]:
        found[each["outcome"], each["check"]] += each["text"]
    return done.returncode, dict(found)


def files_in(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}
