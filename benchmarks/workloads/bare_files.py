"""What commands do to files, with no engine: `bare_files.py VERB LIST`, where LIST is JSON with pairs of paths."""

import json
import os
import shutil
import sys

verb = sys.argv[1]
with open(sys.argv[2]) as file:
    pairs = json.load(file)

for one, other in pairs:
    if verb == "away":  # into a folder of its own, as the trash keeps a version
        os.makedirs(os.path.dirname(other))
        os.rename(one, other)
    elif verb == "back":
        os.rename(other, one)
        os.rmdir(os.path.dirname(other))
    elif verb == "delete":
        shutil.rmtree(one)
    elif verb == "walk":
        assert sum(len(names) for _, _, names in os.walk(one))
if verb in ("away", "back"):
    os.sync()
