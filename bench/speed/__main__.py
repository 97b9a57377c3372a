import importlib
import sys

from outlierbench.errors import unknown
from outlierbench.experiments.folders import environment
from outlierbench.threads import thread_count

PARTS = ("filters", "parts", "particles", "kde", "commands")

for name in set(sys.argv[1:]) - set(PARTS):
    sys.exit(str(unknown("part", name, PARTS)))
print(environment(thread_count(None)))
for name in sys.argv[1:] or PARTS:
    importlib.import_module(f"speed.{name}_speed").measure()
