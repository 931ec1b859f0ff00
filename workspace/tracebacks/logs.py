"""Picks one error out of a log, with its frames, however the log was printed or pasted."""

from __future__ import annotations

import re
from typing import BinaryIO, NamedTuple

from ...analysis.project.symptom import Message
from ..errors import SettingsError
from ..files.limits import MAX_LOG_BYTES, MEGABYTE
from ..files.sources import text_of
from .messages import cut_message_in, messages_in
from .wrapping import unboxed, unwrapped

# How far from the message its frames may stand, in characters.
REACH = 300_000
MOST_FRAMES = 200
# The same for a statement that is quoted without its frame, and the path that it gets.
NEAR = 1_000
QUOTED = "<quoted>"

# Pasting often loses the escape character, or spells it out.
_COLOUR = re.compile(
    r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|␛|\ufffd)\[[0-9;?]{0,40}[A-Za-z]"
    r"|\[[0-9;]{1,20}m|\x1b\]8;[^\x1b\n]{0,500}\x1b\\"
)
_RANK = re.compile(r"\[(?:rank|default)\d+\]")
_HEADER = re.compile(r"Traceback \(most recent call last\)")
_FORWARD_HEADER = re.compile(
    r"(?:Error detected in ([\w:]{1,200})\.\s{1,20})?Traceback of forward call that caused the error"
)
_INDUCED = re.compile(r"Previous calculation was induced by .{0,300}?previous calculation", re.DOTALL)
_FORWARD_END = re.compile(
    r"Traceback \(most|Traceback of|Previous calculation|\(Triggered internally|\((?:function _?)?print_stack"
    r"|\b\w*Error: "
)
_NAME = r"(?P<function>[\w.]{1,200}|<[^<>\n]{1,40}>)"
_PATH = r"(?P<path>[^\s│\"'](?:[^\n│\"]{0,300}?)\.py)"
# Each gives a path, and may give a line and a function. The code follows it.
_LAYOUTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # Python
        rf"File\s{{1,9}}[\"“](?P<path>[^\"”\n]{{1,500}})[\"”],\s{{1,9}}"
        rf"line\s{{1,9}}(?P<line>\d{{1,9}})(?:,\s{{1,9}}in\s{{1,9}}{_NAME})?",
        # IPython 8 and later
        rf"File {_PATH}:(?P<line>\d{{1,9}})(?:, in {_NAME})?",
        rf"(?P<path>(?:Cell|Input) In ?\[\d{{0,9}}\])(?:, line (?P<line>\d{{1,9}}))?(?:, in {_NAME})?",
        rf"(?P<path>\.ipynb Cell \d{{1,9}})'?(?: line \d{{1,9}})?(?: in {_NAME})?",
        # Earlier IPython, and Colab, whose paths are links
        rf"(?P<path><ipython-input-[\w-]{{1,60}}>)(?:\]\([^\s)]{{0,300}}\))? in {_NAME}",
        rf"^[ >]{{0,9}}\[?{_PATH}(?:\]\([^\s)]{{0,300}}\))? in {_NAME}(?=\(|\s*$)",
        # rich, and pytest
        rf"^[│ >]{{0,9}}{_PATH}:(?P<line>\d{{1,9}}):? in {_NAME}",
    )
]
_ARROW = re.compile(r"(?:-{1,9}>|❱|^>(?= {1,9}\d)) {0,9}(\d{1,9})\b([^\n]*)", re.MULTILINE)
_LONGEST_CODE = 500
_CARETS = re.compile(r"(?<!\S)[~^]{2,}(?=\s*$)")
# A call of `backward` that stands without its frame, and is none of torch's own.
_LOOSE_BACKWARD = re.compile(
    r"(?<![\w.])(?!torch\.|Variable\.)\w[\w.\[\]'\"()]{0,80}\.backward\([\w=, .]{0,80}\)"
)
_EXCEPTION = re.compile(r"\w(?:Error|Exception|Interrupt)\b")
_CUT_START = re.compile(r"RuntimeError:?(?: one(?: of[\w ]{0,30})?)?\Z")
_RUNS_BACKWARD = re.compile(r"backward|\bgrad\b")


class Frame(NamedTuple):
    """As the log has it. The path is that of the machine that ran the program."""

    path: str
    line: int | None
    # Without its class. Empty where the log does not say.
    function: str
    # The line of code, with whatever prefix the log puts on every line.
    code: str
    # The part of it under which Python has put carets.
    marked: str = ""
    # The number of its cell in the notebook that is read, where that is known.
    cell: int | None = None


class LoggedError(NamedTuple):
    message: Message
    # Outermost first.
    failing: tuple[Frame, ...]
    forward: tuple[Frame, ...]
    # It has no Python frames, and was thrown as libtorch's exception.
    is_from_cpp: bool = False


def error_in(log: str) -> LoggedError | None:
    """The last error that has frames. Where a wrapper or another rank repeats it, its first occurrence."""
    text = unwrapped(unboxed(_plain(log)), _legibility)
    found = list(messages_in(text)) or cut_message_in(text)
    starts = [0, *(position for position, _ in found)]
    errors = [_with_frames(text, start, *one) for start, one in zip(starts, found, strict=False)]
    if not errors:
        return None
    last = max(reversed(errors), key=lambda error: (bool(error.failing), error.message.shape is not None))
    same = [error for error in errors if _is_same(error.message, last.message)]
    first = next((error for error in same if error.failing), last)
    traced = next((error for error in same if error.forward), first)
    is_from_cpp = "c10::Error" in text and not (first.failing or traced.forward)
    return LoggedError(traced.message, first.failing, traced.forward, is_from_cpp)


def _legibility(text: str) -> tuple[int, ...]:
    """How much can be read of it. A break in the wrong place loses a part, or cuts a name short."""
    messages, frames = [message for _, message in messages_in(text)], frames_in(text)
    return (
        sum(part not in ("", None) for message in messages for part in message),
        sum(bool(frame.line) + bool(frame.function) for frame in frames),
        sum(len(frame.function) for frame in frames) + sum(len(str(message)) for message in messages),
        len(_FORWARD_HEADER.findall(text)),
    )


def _is_same(one: Message, other: Message) -> bool:
    return one._replace(failed_op="") == other._replace(failed_op="")


def _plain(log: str) -> str:
    text = _COLOUR.sub("", log)
    if 'File \\"' in text or "\\u001b" in log:  # A string of JSON, as in a structured log or a notebook.
        text = text.replace("\\\\", "/").replace("\\n", "\n").replace('\\"', '"')
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return text.replace("&quot;", '"').replace("&lt;", "<").replace("&gt;", ">")


def _with_frames(text: str, earlier: int, position: int, message: Message) -> LoggedError:
    """`earlier` is where the message before this one stands."""
    rank = _RANK.search(text, text.rfind("\n", max(0, position - 500), position) + 1, position)
    # Ranks take turns line by line, so the frames of one may stand before another's message.
    start = max(position - REACH, 0 if rank else earlier)
    before, after = (_of_rank(part, rank) for part in (text[start:position], text[position:][: REACH // 10]))
    forward_headers = list(_FORWARD_HEADER.finditer(before))
    forward: tuple[Frame, ...] = ()
    own_start = max((header.end() for header in _HEADER.finditer(before)), default=0)
    if header := forward_headers[-1] if forward_headers else _forward_header_after(after):
        forward, stop = _forward_frames(header)
        message = message._replace(failed_op=header[1] or "")
        own_start = max(own_start, stop) if forward_headers else own_start
    failing = frames_in(before[own_start:])
    if not (forward or message.is_refusal or _HEADER.search(before)) and _is_forward(failing):
        failing, forward = (), failing
    elif not (failing or message.is_refusal):
        failing = _loose_frames(before[own_start:][-NEAR:] + after[:NEAR])
    return LoggedError(message, failing, forward)


def _is_forward(frames: tuple[Frame, ...]) -> bool:
    """Anomaly mode's trace, which was pasted without its heading."""
    runs_backward = any(_RUNS_BACKWARD.search(f"{frame.function} {frame.code}") for frame in frames)
    return not runs_backward and any(frame.function == "forward" for frame in frames)


def _loose_frames(text: str) -> tuple[Frame, ...]:
    """People quote the one statement that failed."""
    calls = set(_LOOSE_BACKWARD.findall(text))
    return tuple(Frame(QUOTED, None, "", call) for call in calls if len(calls) == 1)


def _forward_frames(header: re.Match[str]) -> tuple[tuple[Frame, ...], int]:
    """With the place where they end. If a backward made the op, a second trace leads to the forward."""
    text = header.string
    end = _FORWARD_END.search(text, header.end())
    stop = end.start() if end else len(text)
    frames = frames_in(text[header.end() : stop])
    if induced := _INDUCED.search(text, stop, stop + 1000):
        first, stop = _forward_frames(induced)
        made_by_backward = frames and frames[-1].function in ("grad", "backward", "_engine_run_backward")
        return first if made_by_backward else frames, stop
    return frames, stop


def _forward_header_after(text: str) -> re.Match[str] | None:
    """The warning goes to another stream, and may come last. Before a traceback, it is that one's."""
    header = _FORWARD_HEADER.search(text)
    return None if header is None or _HEADER.search(text, header.end()) else header


def _of_rank(text: str, rank: re.Match[str] | None) -> str:
    if rank is None:
        return text
    lines = ((line, _RANK.search(line, 0, 200)) for line in text.split("\n"))
    return "\n".join(line for line, own in lines if own is None or own[0] == rank[0])


def frames_in(text: str) -> tuple[Frame, ...]:
    matches: list[re.Match[str]] = []
    found = (match for layout in _LAYOUTS for match in layout.finditer(text))
    for match in sorted(found, key=lambda match: match.end()):
        if not matches or match.start() >= matches[-1].end():
            matches.append(match)
    ends = [*(match.start() for match in matches[1:]), len(text)]
    frames = [_frame(match, text[match.end() : end]) for match, end in zip(matches, ends, strict=False)]
    # People cut IPython's output down to the line with the arrow.
    frames = frames or [Frame("In []", int(one[1]), "", one[2].strip()) for one in _ARROW.finditer(text)]
    return tuple(frames[-MOST_FRAMES:])


def _frame(match: re.Match[str], body: str) -> Frame:
    number = match.groupdict().get("line")
    function = match["function"] or ""
    if match.re is _LAYOUTS[0] and function and _has_lost_its_name(match, body):
        function, body = "<module>", function + body
    function = "<module>" if function.startswith("<cell line") else function.rpartition(".")[2]
    is_pythons, marked = match.re is _LAYOUTS[0], ""
    if not is_pythons and (arrow := _ARROW.search(body)):
        number, code = arrow[1], arrow[2].replace("│", " ")
    else:
        # Pasting may have joined the code to the line of its frame, or put blank lines between them.
        rest, *lines = body.split("\n", 4)
        code = next((line for line in (rest * is_pythons, *lines[:3]) if line.strip(" >`")), "")
        code = "" if re.search(r"Error: |Warning: ", code) and "(" not in code[:40] else code
        if lines[1:] and code == lines[0] and (carets := _CARETS.search(lines[1][:_LONGEST_CODE])):
            marked = code[carets.start() : carets.end()]
    line = int(number) if number else None
    return Frame(match["path"], line, function, code.strip()[:_LONGEST_CODE], marked)


def _has_lost_its_name(match: re.Match[str], body: str) -> bool:
    """A web page takes `<module>` for a tag and drops it, so that the code comes right after the `in`."""
    gap = match.string[match.end("line") : match.start("function")]
    return match["function"][0] != "<" and (gap.endswith("\n    ") or body.startswith(("(", ",", "[", " = ")))


NO_ERROR = (
    "{} holds no error about an in-place operation or a second backward. Give the output with the "
    "RuntimeError line, and the frames above it if you have them"
)
IS_TRACEBACK = (
    "this is an error message and not Python; give it as `inplacefix check PROJECT --traceback FILE`"
)


def is_traceback(text: str) -> bool:
    """As against code that quotes the error in a comment or a string."""
    uncommented = "\n".join(line for line in text.split("\n") if not line.lstrip().startswith("#"))
    return not re.search(r"^(import|from|def|class) \w", text, re.MULTILINE) and bool(error_in(uncommented))


def read_file(path: str) -> LoggedError:
    """Raises `SettingsError`."""
    try:
        with open(path, "rb") as file:
            return read_stream(file, path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error)
        hint = "; --traceback takes a file, or - for standard input" * bool(error_in(path))
        raise SettingsError(f"the traceback {path[:200]} cannot be read: {reason}{hint}") from error


def read_stream(stream: BinaryIO, name: str) -> LoggedError:
    data = stream.read(MAX_LOG_BYTES + 1)
    if len(data) > MAX_LOG_BYTES:
        limit = f"{MAX_LOG_BYTES // MEGABYTE} MB"
        raise SettingsError(f"{name} is too large: the limit is {limit}. Give the part round the error")
    log = text_of(data)
    if error := error_in(log) or _cut_before_message(log):
        return error
    raise SettingsError(NO_ERROR.format(name))


def _cut_before_message(log: str) -> LoggedError | None:
    """The user gives it as this error, it ends in a backward, and it names no other exception."""
    text = _CUT_START.sub("", _plain(log)[-REACH:].rstrip())
    if _EXCEPTION.search(text):
        return None
    error = _with_frames(text, 0, len(text), Message("modified"))
    framed = [frame for frame in error.failing if frame.path != QUOTED]
    is_in_backward = any(_RUNS_BACKWARD.search(f"{frame.function} {frame.code}") for frame in framed[-2:])
    return error if is_in_backward or _FORWARD_HEADER.search(text) else None
