"""Finds every obligation in the source, and switches one off to show that a test can fail."""

import importlib
import inspect
import pkgutil
from typing import get_args
from unittest import mock

from inplacefix import analysis, tracing, workspace
from inplacefix.analysis.findings import ClaimKind
from inplacefix.analysis.safety.evidence import RecordEvidence
from inplacefix.analysis.safety.obligations import Obligation


def subclasses(base):
    return [found for child in base.__subclasses__() for found in (child, *subclasses(child))]


def obligation_classes():
    """Rules are imported on demand, and the probe's modules only inside a traced program."""
    for package in (analysis, workspace, tracing):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if ".probe" not in module.name:
                importlib.import_module(module.name)
    return [one for one in subclasses(Obligation) if not inspect.isabstract(one)]


def without_claims(kind):
    reply = RecordEvidence.reply
    return mock.patch.object(
        RecordEvidence, "reply", lambda self, claim: None if claim.kind == kind else reply(self, claim)
    )


_CLASSES = obligation_classes()
# The kinds of claim, and the names of the classes.
OBLIGATIONS = (*get_args(ClaimKind), *sorted(one.__name__ for one in _CLASSES))


def switched_off(name):
    if name in get_args(ClaimKind):
        return without_claims(name)
    (owner,) = (one for one in _CLASSES if one.__name__ == name)
    return mock.patch.object(owner, "objection", return_value=None)
