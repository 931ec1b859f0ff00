"""Patches the parts of torch that the recorder must keep out of, or cannot see by itself.

Every change to torch is undone when the probe is removed.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from typing import Any, Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import stacks
from .backwards import Engine
from .recorder import Recorder


def replace(undo: contextlib.ExitStack, owner: Any, name: str, value: Any) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def wrap(undo: contextlib.ExitStack, owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Calls go to `around`, with the original function as a first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    replace(undo, owner, name, wrapper)


def _modes_see_assignments() -> bool:
    """Early releases of torch 2 do not show `tensor[index] = other` to a function mode."""
    seen = []

    class Listener(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> None:
            seen.append(func)

    tensor, value = torch.zeros(1, device="cpu"), torch.zeros((), device="cpu")
    with Listener():
        tensor[0] = value
    return bool(seen)


class TorchPatches:
    def __init__(self, recorder: Recorder, engine: Engine) -> None:
        self._recorder, self._engine = recorder, engine
        self._own_hooks = 0
        self._paused_for_step = self._paused_for_transform = False

    def install(self, undo: contextlib.ExitStack) -> None:
        undo.callback(register_optimizer_step_pre_hook(self._before_step).remove)
        undo.callback(register_optimizer_step_post_hook(self._after_step).remove)
        wrap(undo, torch.optim.Optimizer, "zero_grad", self._zero_grad)
        wrap(undo, torch, "compile", self._compile)
        wrap(undo, torch.autograd.graph.saved_tensors_hooks, "__enter__", self._enter_hooks)
        wrap(undo, torch.autograd.graph.saved_tensors_hooks, "__exit__", self._exit_hooks)
        wrap(undo, torch._C._autograd, "_saved_tensors_hooks_disable", self._disable_hooks)
        wrap(undo, torch._C._autograd, "_saved_tensors_hooks_enable", self._enable_hooks)
        for name in ("MultiheadAttention", "TransformerEncoder", "TransformerEncoderLayer"):
            wrap(undo, getattr(torch.nn, name), "__call__", self._attend)
        if not _modes_see_assignments():
            wrap(undo, torch.Tensor, "__setitem__", self._set_item)
        for layer in vars(torch.nn).values():
            if "inplace" in getattr(layer, "__constants__", ()):
                wrap(undo, layer, "__setattr__", self._set_attribute)

    # Most of a small model's torch calls are its optimizer's. They can spoil nothing while nothing is saved.

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        recorder = self._recorder
        if recorder.watches_calls and not recorder.saved and self._engine.is_own_thread():
            has_closure = any(map(callable, (*args[1:], *kwargs.values())))
            if not has_closure and self._engine.running is None:
                self._paused_for_step = True
                recorder.watch_calls(False)

    def _after_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._recorder.faults.steps.append((self._engine.count, weakref.ref(optimizer), stacks.current()))
        if self._paused_for_step and self._engine.is_own_thread():
            self._paused_for_step = False
            self._recorder.watch_calls(True)

    def _zero_grad(self, zero_grad: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:  # It may be asked to write zeros; by default it only drops the gradients.
            return zero_grad(optimizer, *args, **kwargs)
        return self._recorder.call_unwatched(zero_grad, optimizer)

    def _attend(self, call: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Under a function mode these layers forgo their fast path, whose results differ at padding."""
        if layer.training or (torch.is_grad_enabled() and any(p.requires_grad for p in layer.parameters())):
            return call(layer, *args, **kwargs)
        return self._recorder.call_unwatched(call, layer, *args, **kwargs)

    def _set_item(self, set_item: Any, *args: Any) -> None:
        recorder = self._recorder
        if recorder.watches_calls and self._engine.is_own_thread():
            recorder.call_unwatched(recorder.__torch_function__, set_item, (), args)
        else:
            set_item(*args)

    def _set_attribute(self, set_attribute: Any, layer: Any, name: str, value: Any) -> None:
        if name == "inplace" and value:
            self._recorder.flags[id(layer)] = stacks.current()
        set_attribute(layer, name, value)

    # The program's own saved-tensor hooks, those of a non-reentrant checkpoint too, take the place of ours.

    def _enter_hooks(self, enter: Any, hooks: Any) -> Any:
        if self._recorder.watches_saves and self._engine.is_own_thread():
            self._own_hooks += 1
            if getattr(hooks, "pack_hook", None) is not torch.clone:  # A copy cannot be overwritten.
                self._engine.untraced("hooks")
        return enter(hooks)

    def _exit_hooks(self, leave: Any, hooks: Any, *error: Any) -> Any:
        if self._recorder.watches_saves and self._engine.is_own_thread():
            self._own_hooks -= 1
        return leave(hooks, *error)

    # torch.func refuses to run under saved-tensor hooks.

    def _disable_hooks(self, disable: Any, *args: Any, **kwargs: Any) -> None:
        if self._may_lift_hooks():
            self._engine.untraced("func")
            self._paused_for_transform = True
            self._recorder.watch_saves(False)
        disable(*args, **kwargs)

    def _enable_hooks(self, enable: Any) -> None:
        enable()
        if self._paused_for_transform and self._engine.is_own_thread():
            self._paused_for_transform = False
            self._recorder.watch_saves(True)

    def _may_lift_hooks(self) -> bool:
        return self._recorder.watches_saves and not self._own_hooks and self._engine.is_own_thread()

    # The compiler would trace the probe itself, so compiled code runs without it.

    def _compile(self, compile: Any, model: Any = None, **options: Any) -> Any:
        if model is None:  # Used as a decorator with options.
            return functools.partial(self._compile, compile, **options)
        self._engine.untraced("compile")
        compiled = self._without_probe(compile, model, **options)
        if isinstance(compiled, torch.nn.Module):
            compiled.forward = self._outside(compiled.forward)
            return compiled
        return self._outside(compiled)

    def _outside(self, compiled: Any) -> Any:
        recorder = self._recorder

        @functools.wraps(compiled)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not recorder.watches_calls:  # Within other compiled code.
                return compiled(*args, **kwargs)
            return self._without_probe(compiled, *args, **kwargs)

        return call

    def _without_probe(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        lifted = self._may_lift_hooks()
        if lifted:
            self._recorder.watch_saves(False)
        try:
            return self._recorder.call_unwatched(func, *args, **kwargs)
        finally:
            if lifted:
                self._recorder.watch_saves(True)
