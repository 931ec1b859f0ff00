"""Hands the probe on to the Python programs that this one starts, and decides which others may start."""

from __future__ import annotations

import os
import subprocess
from typing import Any

from . import commands
from .containment import Sandbox
from .patching import os_calls, patch_builtins

_SETTINGS, _PATH = "INPLACEFIX_PROBE", "PYTHONPATH"
_SITE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "site")


class Subprocesses:
    def __init__(self, settings: str, contained: Sandbox | None) -> None:
        self._settings, self._contained = settings, contained

    def install(self) -> None:
        """The two variables are in the process's environment, but not in `os.environ`."""
        os.environ.pop(_SETTINGS, None)
        own = _without_site(os.environ.get(_PATH, ""))
        if own:
            os.environ[_PATH] = own
        else:
            os.environ.pop(_PATH, None)
        for name, value in self._environment({_PATH: own}).items():
            os.putenv(name, value)
        self._putenv = os.putenv
        calls = {
            "putenv unsetenv": self._set_variable,
            "system": self._system,
            "execv execve posix_spawn posix_spawnp": self._execute,
        }
        patch_builtins(os_calls(calls))
        popen: Any = subprocess.Popen
        start = popen._execute_child

        def _execute_child(*args: Any, **kwargs: Any) -> Any:
            return self._popen(start, *args, **kwargs)

        popen._execute_child = _execute_child

    def _environment(self, given: Any) -> dict[str, Any]:
        variables = {os.fsdecode(name): value for name, value in given.items()}
        own = _without_site(os.fsdecode(variables.get(_PATH, "")))
        return {**variables, _SETTINGS: self._settings, _PATH: os.pathsep.join(filter(None, (_SITE, own)))}

    def _set_variable(self, call: Any, name: Any, *value: Any) -> None:
        if os.fsdecode(name) == _PATH:
            self._putenv(_PATH, self._environment({_PATH: value[0] if value else ""})[_PATH])
        elif os.fsdecode(name) != _SETTINGS:
            call(name, *value)

    def _vetted(self, command: Any, shell: bool, program: Any = None) -> Any:
        """The command itself, or one that does the same within the layer."""
        contained = self._contained
        if contained is None:
            return command
        words = commands.words_of(command, shell)
        if words is not None and program is not None and not shell:
            words[0] = os.fsdecode(program)
        if words is not None and program is None and commands.is_imitated(words):
            return commands.imitation(words, shell)
        if not contained.guarded and (words is None or not commands.is_harmless(words)):
            shown = " ".join(words) if words else command
            contained.refuse(f"`{shown}` is not Python, and this system cannot contain what it writes")
        return command

    def _system(self, call: Any, command: Any) -> Any:
        return call(self._vetted(command, True))

    def _execute(self, call: Any, path: Any, argv: Any, *env: Any, **kwargs: Any) -> Any:
        self._vetted(list(argv), False, path)
        if kwargs.get("env") is not None:
            kwargs["env"] = self._environment(kwargs["env"])
        return call(path, argv, *(one if one is None else self._environment(one) for one in env), **kwargs)

    def _popen(self, start: Any, *given: Any, **kwargs: Any) -> Any:
        # The positions are the same from Python 3.8 on, and on Windows.
        args = list(given)
        command, program, folder, environment, shell = (args[index] for index in (1, 2, 6, 7, 10))
        args[1] = self._vetted(command, shell, program)
        if folder is not None and self._contained is not None:
            args[6] = self._contained.calls.working_folder(folder)
        if environment is not None:
            args[7] = self._environment(environment)
        return start(*args, **kwargs)


def _without_site(paths: str) -> str:
    return os.pathsep.join(path for path in paths.split(os.pathsep) if path != _SITE)
