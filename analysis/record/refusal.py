"""The writes at which torch raises on the spot, in the forward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from .values import Origin

if TYPE_CHECKING:
    from .graph import Handle

# The label of what embeddings give once a library has asked them for a gradient.
EMBEDDED = "<embedded>"

# A leaf or a view of one; an output of split, chunk or unbind; a view that a custom Function returns; and
# what a module with a full backward hook takes or gives.
RefusalKind = Literal["leaf", "piece", "function", "hook"]


class Refusal(NamedTuple):
    """Why torch raises at a write itself. The kind is all that a finding and its repairs need."""

    kind: RefusalKind
    certain: bool = True
    # Where the view begins that may not be written, and the call that made it so. None where not seen.
    view: Handle | None = None
    cause: Origin | None = None
