"""Switches one of the gate's obligations off, to show that a test can fail."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from inplacefix.analysis.safety import (
    code_motion,
    conventions,
    detaches,
    gradients,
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
        (detaches.ChangesNoWorkingRun, "objection"),
        (RecordEvidence, "fails"),
    ],
    "repeat": [(code_motion.Repeatable, "objection")],
    "other-readers": [(code_motion.KeepsOtherReaders, "objection")],
    "reset": [(resets.ResetIsUnnoticed, "objection")],
    "gradient": [
        (gradients.CutsIdlePath, "objection"),
        (gradients.LeavesOutIdleWeights, "objection"),
        (gradients.CutsOnlyStaleTerms, "objection"),
        (detaches.WasMeantToBeKept, "objection"),
        (RecordEvidence, "is_idle"),
    ],
    "convention": [(conventions.NotMeant, "objection")],
    "order": [(code_motion.NothingSeesTheOrder, "objection")],
    "shared": [(retains.SharesGraph, "objection"), (retains.KeepsCurrentGraph, "objection")],
    "intent": [(Unmet, "objection"), (MayWork, "objection")],
}


@contextmanager
def switched_off(obligation):
    with ExitStack() as stack:
        for owner, method in CHECKS[obligation]:
            stack.enter_context(mock.patch.object(owner, method, return_value=None))
        yield
