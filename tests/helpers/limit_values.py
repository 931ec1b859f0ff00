"""Gives the limits of the analysis other values."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from inplacefix.analysis import limits


@contextmanager
def limits_set(**values):
    with ExitStack() as stack:
        for name, value in values.items():
            stack.enter_context(mock.patch.object(getattr(limits, name), "value", value))
        yield
