import subprocess
import sys

# In a process of its own, since owning the process cannot be undone.
PROGRAM = """
import gc, sys
from inplacefix.analysis.pipeline import garbage
from inplacefix.workspace.api import repair_source

if "own" in sys.argv:
    garbage.own_process()
before = gc.get_freeze_count()
result = repair_source("y = torch.sigmoid(net(x))\\ny += x\\ny.sum().backward()\\n")
print(len(result.findings), gc.isenabled(), gc.get_freeze_count() > before)
"""


def findings_collecting_and_frozen(*arguments):
    return subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments], text=True).split()


def test_the_api_leaves_the_collector_of_its_host_alone():
    assert findings_collecting_and_frozen() == ["1", "True", "False"]


def test_a_command_takes_the_collector_over():
    assert findings_collecting_and_frozen("own") == ["1", "False", "False"]
