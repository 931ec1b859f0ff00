"""Python runs this as it starts, in each child of a traced program, and so the probe follows it there."""

import importlib
import os
import sys
import types


def _follow() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    settings = os.environ.get("INPLACEFIX_PROBE")
    # `launch.py` starts the probe itself.
    if settings and getattr(sys, "argv", [""])[0] != os.path.join(os.path.dirname(here), "launch.py"):
        package = sys.modules["_inplacefix_probe"] = types.ModuleType("_inplacefix_probe")
        package.__path__ = [os.path.dirname(here)]
        try:
            importlib.import_module("_inplacefix_probe.program").load(settings).follow()
        except Exception as error:  # Python would carry on, and the child would write to the user's files.
            sys.stderr.write(f"inplacefix: cannot follow the program into {sys.executable}: {error!r}\n")
            os._exit(1)
    # The environment's own module of this name still runs.
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


_follow()
