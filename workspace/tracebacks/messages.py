"""Finds and reads autograd's error messages, in the wording of any release since torch 1.0."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator

from ...analysis.project.symptom import Kind, Message

# A terminal or a box may break a line between any two words, and Markdown may emphasise some.
_GAP = r"[\s│|>*`]{1,200}"
_LONGEST_MESSAGE = 1500
MOST_MESSAGES = 40


def _phrase(words: str) -> str:
    return words.replace(" ", _GAP)


_IN_PLACE = r"in[-\s]?place"
_MODIFIED = rf"modified by an {_IN_PLACE} operation"
_PHRASES: dict[Kind, str] = {
    "modified": _MODIFIED,
    "freed": "backward through the graph a second time",
    "leaf": r"leaf variable (?:that requires grad (?:is being|has been) used|has been moved into)",
    "function": rf"(?:is being|its base has been) modified {_IN_PLACE}",
}
# Text that was typed again or read from a picture has lost its case.
_ANY = re.compile(
    "|".join(f"(?P<{kind}>{_phrase(words)})" for kind, words in _PHRASES.items()), re.IGNORECASE
)
_START = re.compile(_phrase("one of the variables needed for grad"), re.IGNORECASE)
_TYPE = re.compile(r"\W{0,9}\[ ?(torch\.(?:cuda\.)?(?:Long|Bool|Byte))")
_TENSOR = re.compile(r"\W{0,9}\[ ?(?P<type>[\w.]{1,60}) ?\[(?P<shape>[\w, ]{0,200})\] ?\]?")
_OP = re.compile(r",? ?which is output ?\d+ of (?P<op>[\w:]{1,200})")
_VERSIONS = re.compile(r"is at version ?(\d{1,15}); ?expected version ?(\d{1,15})")
_VIEW_OF = re.compile(r"Output \d+ of ([\w:]{1,200}) is a view")
_SEVERAL_VIEWS = re.compile(r"Split|Unbind|Chunk")


def messages_in(text: str) -> Iterator[tuple[int, Message]]:
    """The last few, in order, each with its position."""
    for found in deque(_ANY.finditer(text), MOST_MESSAGES):
        before = _flat(text[max(0, found.start() - _LONGEST_MESSAGE) : found.start()])
        after = _flat(text[found.end() : found.end() + _LONGEST_MESSAGE])
        if message := _read(found.lastgroup or "", before, found[0], after):
            yield found.start(), message


def cut_message_in(text: str) -> list[tuple[int, Message]]:
    """A title or a narrow window may end the message before it names the write."""
    return [(found.start(), Message("modified")) for found in deque(_START.finditer(text), 1)]


def _flat(text: str) -> str:
    return re.sub(r"[\s│|>*`]+", " ", text)


def _read(kind: str, before: str, phrase: str, after: str) -> Message | None:
    if kind == "modified":
        return _modified(after)
    if kind == "freed":
        return Message("freed")
    if kind == "leaf":
        return Message("leaf", is_late="moved" in phrase)
    return _view(before[-300:], after[:300], is_late="base" in phrase)


def _modified(after: str) -> Message:
    # Of a description that was cut off, a type of whole numbers still rules out weights and activations.
    start = _TYPE.match(after)
    message = Message("modified", tensor_type=f"{start[1]}Tensor" if start else "")
    if tensor := _TENSOR.match(after):
        # People put names in the place of sizes.
        shape = tuple(
            int(s) if s.isdecimal() else -1 for s in re.findall(r"\w+", tensor["shape"].replace(" ", ""))
        )
        op = _OP.match(after, tensor.end())
        if not op and not after[tensor.end() :].lstrip(", ").startswith("is at"):
            return message  # It was cut off, so it does not say that no op made the tensor.
        message = message._replace(tensor_type=tensor["type"], shape=shape, op=op["op"] if op else "")
        if versions := _VERSIONS.search(after, tensor.end(), (op or tensor).end() + 100):
            message = message._replace(version=int(versions[1]), expected=int(versions[2]))
    return message


def _view(before: str, after: str, is_late: bool) -> Message | None:
    op = ["", *_VIEW_OF.findall(before)][-1]
    kind: Kind
    if re.search(r"created in (no_grad|inference) mode", before[-100:]):
        kind = "no-grad-view"
    elif not op:
        return None
    elif "BackwardHook" in op:
        kind = "hook"
    elif "multiple views" in after or (_SEVERAL_VIEWS.search(op) and "custom Function" not in after):
        kind = "split"
    else:
        kind = "function"
    return Message(kind, op, is_late=is_late)
