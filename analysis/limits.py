"""Every number that bounds a walk of the analysis. A walk that a visited set can end needs none.

A `Limit` hides something when it cuts, so it cuts only through `record.gaps.cut`, which leaves a gap. A
`Threshold` hides nothing: past it a call is followed in full, a value is unknown, or a repair is not made.
`tests/analysis/engine/test_limits.py` sets each to its least value in turn.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(eq=False)
class Threshold:
    value: int
    # The smallest value that still means something.
    least: int = 0

    def is_exceeded(self, count: float) -> bool:
        return count > self.value


@dataclass(eq=False, kw_only=True)
class Limit(Threshold):
    # What was not examined, as a clause; `{}` is the code.
    reason: str
    # More work would have got past it.
    is_work: bool = False


OUT_OF_WORK = "the check stopped at {}, as the program is too long to follow to its end"

# In statements, on top of a few for each line of the entry.
SCRIPT_BUDGET = Limit(30_000, reason=OUT_OF_WORK, is_work=True)
TRAINING_BUDGET = Limit(5_000, reason=OUT_OF_WORK, is_work=True)
FORWARD_BUDGET = Limit(900, reason=OUT_OF_WORK, is_work=True)
BUDGET_PER_LINE = Threshold(4)
# A run that gets short of work on a training path is given this many times its budget again.
SCRIPT_EXTENSION = Threshold(15)
TRAINING_EXTENSION = Threshold(3)
# The same before its first backward.
SET_UP_EXTENSION = Threshold(2)
# It is given no more once its record has this size, which is some 700 MB.
EXTENDED_SIZE = Threshold(2_300_000)
# How far a single statement may take a run past its budget.
OVERDRAFT = Threshold(1_000)
# The same for a survey of environments.
SURVEY_SCRIPT_BUDGET = Limit(20_000, reason=OUT_OF_WORK, is_work=True)
SURVEY_FUNCTION_BUDGET = Limit(2_000, reason=OUT_OF_WORK, is_work=True)
# Once only the reserve for training is left, a call of more statements is not followed again.
COSTLY_CALL = Limit(40, reason="{} was skipped, as the program is too long to follow in full", is_work=True)
# In a quick run, a call that is given no tensor gets this many statements.
QUICK_STATEMENTS = Limit(25, reason="the layers that {} builds were skipped, to save time")

CALL_DEPTH = Limit(30, reason="the call {} is nested too deeply to follow")
RECURSION = Limit(3, 1, reason="the recursion of {} is too deep to follow")
NESTED_NETWORKS = Limit(6, 1, reason="the networks that {} builds are nested too deeply to follow")

# The values that one variable may have, and the tests that an old value is kept for when it is replaced.
OPTIONS = Limit(14, 2, reason="{} can have too many different values to check each")
SPLITS = Limit(6, 1, reason="{} depends on too many conditions to check each")
# Past this many handles of one tensor in a variable, one stands for all.
ALIASES = Threshold(6, 1)
# The tests on one value that are compared with each other.
RELATED_TESTS = Limit(12, reason="{} is one of too many conditions on the same value")
LIST_ITEMS = Limit(256, 2, reason="the list at {} is too long to check each item")
# Lists inside lists, with each counted as often as it occurs.
NESTED_ITEMS = Limit(5_000, reason="the lists at {} are nested too deeply to follow")
# The conditions under which a backward gets to one node.
CONDITIONS = Limit(8, 1, reason="too many branches lead to {}")
# The nodes that all backwards run together, and the calls of `backward` that fail on one node.
WALKED_NODES = Limit(300_000, reason="the graph of {} is too large to check", is_work=True)
FAILING_BACKWARDS = Limit(6, reason="{} comes after too many backwards that fail")
# The environments that one `gym.make` may give, and the stacks of wrappers that one environment may be.
REGISTERED_ENVIRONMENTS = Limit(8, 1, reason="{} may make too many environments to follow")
WRAPPER_STACKS = Limit(24, 1, reason="{} may be wrapped in too many ways to follow")

# A known loop of more rounds is sampled. A constructor's loops build layers, and others may call them.
ROUNDS = Limit(4, 2, reason="only the first and the last items of {} were checked")
BUILDING_ROUNDS = Threshold(8, 2)
CALLING_ROUNDS = Threshold(64, 2)

# Past these, a traceback is not followed further, and is reported as unmatched.
STEERED_STARTS = Threshold(5, 2)
STEERED_RUNS = Threshold(4, 1)
CANDIDATES_PER_RUN = Threshold(12)
# So many writes that fit an error equally are all repaired. More are only listed.
TIED_WRITES = Threshold(6)
FORWARDS_RUN_AGAIN = Threshold(20)

# Past these, a computed constant is an unknown number, text or list.
CONSTANT_BITS = Threshold(256, 32)
CONSTANT_LENGTH = Threshold(1_000)
REPEATED_ITEMS = Threshold(32)
# The values that arithmetic is done on one by one, and the rows of a table that one key chooses from.
OPERANDS = Threshold(5, 2)
CHOSEN_ROWS = Threshold(8)

# A run is spared nothing until it has taken this many statements.
FREE_STATEMENTS = Threshold(300)
# Past this many, the later rounds of a loop are left out more readily.
LONG_RUN = Threshold(3_000)
# In statements: the rounds of a constructor's loop after which only the last is run.
LARGE_BLOCK = Threshold(40)
# A call that is irrelevant to training is abandoned after this many statements.
IRRELEVANT_STATEMENTS = Threshold(60)
# A call that can reach more values is taken to be relevant.
FOOTPRINT_VALUES = Threshold(2_000)
# A call with fewer events is followed as quickly as its summary is checked.
WORTH_A_SUMMARY = Threshold(100)
# Past these, a call is followed and not summarised.
SIGNATURE_ITEMS = Threshold(12)
SIGNATURE_DEPTH = Threshold(3)
SUMMARY_VALUES = Threshold(200)
ALIKE_SUMMARIES = Threshold(4, 1)
FAILED_SUMMARIES = Threshold(2)
UNUSED_SUMMARIES = Threshold(6)

# Past this many conditions, a container counts under all that they share.
WAYS_TO_A_CONTAINER = Threshold(32)
# Past this many faults of one save, a write counts only if it has no fault yet.
WRITES_PER_SAVE = Threshold(12, 1)
# The faulty statements that spoil one save and get a repair in one analysis.
PLANNED_WRITES = Threshold(24, 1)
# Past these, no further repair of a training step is proposed.
FORWARD_STATEMENTS = Threshold(40)
IDLE_CUTS = Threshold(3)
SAFE_REPAIRS = Threshold(4, 1)
UNSAFE_REPAIRS = Threshold(2)
# The same for a forward of another method, where more would be a second copy of that method.
STATEMENTS_OF_A_METHOD = Threshold(4)
# The forwards that are made to save copies of the weights. More are better computed again by hand.
COPIED_FORWARDS = Threshold(2)
# Later executions of one backward share the finding of an earlier one.
CASES_PER_BACKWARD = Threshold(3, 1)
# Saved copies are safe only round a statement that calls at most this many layers.
COPIED_LAYERS = Threshold(3)
# The ways to write one object that are tried, shortest first, when a repair has to name a part of it.
ROUTES = Threshold(6, 1)
# The networks that `inputs=` names. Past this, the optimizer's own list is the shorter.
NAMED_NETWORKS = Threshold(3, 1)
