"""`python launch.py SETTINGS.json` loads this folder under a private name, and runs the program.

With a script and its arguments after that, it runs those, as a child of the program.
"""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # This folder must not shadow any of the program's modules.

    import importlib
    import os
    import types

    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("inplacefix: tracing needs Python 3.8 or newer")
    package = sys.modules["_inplacefix_probe"] = types.ModuleType("_inplacefix_probe")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    importlib.import_module("_inplacefix_probe.program").load(sys.argv[1], sys.argv[2:]).run()
