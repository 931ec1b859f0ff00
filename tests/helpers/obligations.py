"""Switches one of the gate's obligations off, to show that a test can fail."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from inplacefix.analysis.safety import (
    conventions,
    discards,
    gradients,
    order,
    repeats,
    resets,
    retains,
    settings,
)
from inplacefix.analysis.safety.evidence import RecordEvidence
from inplacefix.analysis.safety.obligations import MayWork, Unmet

CHECKS = {
    "tensor": [(RecordEvidence, "is_tensor")],
    "unread": [(RecordEvidence, "is_unread")],
    "dtype": [(RecordEvidence, "keeps_dtype")],
    "no-forward": [(RecordEvidence, "is_no_forward")],
    "settings": [
        (settings.KeepsWorkingRuns, "objection"),
        (settings.FailsWhereRepeated, "objection"),
        (discards.ChangesNoWorkingRun, "objection"),
        (RecordEvidence, "fails"),
    ],
    "repeat": [(repeats.Repeatable, "objection")],
    "other-readers": [(repeats.KeepsOtherReaders, "objection")],
    "reset": [(resets.ResetIsUnnoticed, "objection")],
    "gradient": [
        (gradients.CutsIdlePath, "objection"),
        (gradients.LeavesOutIdleWeights, "objection"),
        (gradients.CutsOnlyStaleTerms, "objection"),
        (discards.WasMeantToBeKept, "objection"),
        (RecordEvidence, "is_idle"),
    ],
    "convention": [(conventions.NotMeant, "objection")],
    "order": [(order.NothingSeesTheOrder, "objection")],
    "shared": [(retains.SharesGraph, "objection"), (retains.KeepsCurrentGraph, "objection")],
    "intent": [(Unmet, "objection"), (MayWork, "objection")],
}


@contextmanager
def switched_off(obligation):
    with ExitStack() as stack:
        for owner, method in CHECKS[obligation]:
            stack.enter_context(mock.patch.object(owner, method, return_value=None))
        yield
