"""The parser of logs, on the forms in which people have them."""

import io
import json
import runpy
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inplacefix.analysis.project.symptom import Message
from inplacefix.workspace.files.sources import text_of
from inplacefix.workspace.tracebacks.logs import error_in
from rich.console import Console
from rich.traceback import Traceback

HEAD = "one of the variables needed for gradient computation has been modified by an inplace operation"
RELU = (
    f"RuntimeError: {HEAD}: [torch.cuda.FloatTensor [8, 64]], which is output 0 of ReluBackward0, "
    "is at version 1; expected version 0 instead. Hint: enable anomaly detection."
)
RELU_READ = Message("modified", "ReluBackward0", "torch.cuda.FloatTensor", (8, 64), 1, 0)
PLAIN = f"""Traceback (most recent call last):
  File "/home/me/net/train.py", line 40, in <module>
    main()
  File "/home/me/net/train.py", line 31, in main
    loss.backward()
{RELU}
"""
FRAMES = [(40, "<module>", "main()"), (31, "main", "loss.backward()")]
FORWARD = """UserWarning: Error detected in ReluBackward0. Traceback of forward call that caused the error:
  File "/home/me/net/model.py", line 12, in forward
    x = self.relu(x)
 (Triggered internally at ../torch/csrc/autograd/python_anomaly_mode.cpp:114.)
"""
VIEW = "Output 0 of {} is a view and is being modified inplace. {}"


def told(frames):
    return [(frame.line, frame.function, frame.code) for frame in frames]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD, Message("modified")),
        (RELU, RELU_READ),
        (RELU.replace("ReluBackward0", "Relu"), RELU_READ._replace(op="Relu")),
        (RELU.replace(HEAD, f"**{HEAD}**").replace("version 1", "version1"), RELU_READ),
        (
            RELU.replace("ReluBackward0", "torch::autograd::CopySlices"),
            RELU_READ._replace(op="torch::autograd::CopySlices"),
        ),
        (
            f"{HEAD}: [CUDABFloat16Type []] is at version 3; expected version 2 instead.",
            Message("modified", "", "CUDABFloat16Type", (), 3, 2),
        ),
        (RELU.partition(", which")[0] + ".", Message("modified")),
        (RELU.partition(", is at")[0], RELU_READ._replace(version=None, expected=None)),
        ("Trying to backward through the graph a second time, but the buffers have", Message("freed")),
        ("a leaf Variable that requires grad has been used in an in-place operation.", Message("leaf")),
        (
            "a view of a leaf Variable that requires grad is being used in an in-place operation.",
            Message("leaf"),
        ),
        ("leaf variable has been moved into the graph interior", Message("leaf", is_late=True)),
        (VIEW.format("SplitBackward0", ""), Message("split", "SplitBackward0")),
        (
            VIEW.format("View", "This view is the output of a function that returns multiple views."),
            Message("split", "View"),
        ),
        (VIEW.format("BackwardHookFunctionBackward", ""), Message("hook", "BackwardHookFunctionBackward")),
        (
            VIEW.format("GateBackward", "This view was created inside a custom Function"),
            Message("function", "GateBackward"),
        ),
        (
            "Output 1 of Unbind is a view and its base or another view of its base has been modified "
            "inplace.",
            Message("split", "Unbind", is_late=True),
        ),
        ("A view was created in no_grad mode and is being modified inplace with", Message("no-grad-view")),
    ],
)
def test_each_wording_is_read(text, message):
    assert error_in(text).message == message


@pytest.mark.parametrize(
    "text", ["", "ValueError: no", "The list is being modified inplace.", PLAIN.replace(RELU, "KeyError: 1")]
)
def test_other_text_holds_no_error(text):
    assert error_in(text) is None


LAYOUTS = {
    "old IPython": """RuntimeError                              Traceback (most recent call last)
<ipython-input-7-84e9cd567685> in <module>()
     39 setup()
---> 40 main()

1 frames
/content/train.py in main(epochs)
     30     optimizer.zero_grad()
---> 31     loss.backward()
     32     optimizer.step()
""",
    "Colab's links": """[<ipython-input-7-84e9>](https://localhost:8080/#) in <cell line: 40>()
---> 40 main()
[/content/train.py](https://localhost:8080/#) in main()
---> 31     loss.backward()
""",
    "new IPython": """\x1b[0;31mRuntimeError\x1b[0m   Traceback (most recent call last)
Cell \x1b[0;32mIn[3], line 40\x1b[0m
\x1b[0;32m---> 40\x1b[0m \x1b[43mmain\x1b[49m()

File \x1b[0;32m~/net/train.py:31\x1b[0m, in \x1b[0;36mTrainer.main\x1b[0;34m(self)\x1b[0m
     30 step = 0
---> 31 loss.backward()
""",
    "rich": """╭──────── Traceback (most recent call last) ────────╮
│ /home/me/net/train.py:40 in <module>              │
│ ❱ 40 main()                                       │
│ /home/me/net/train.py:31 in main                  │
│   30 │   optimizer.zero_grad()                    │
│ ❱ 31 │   loss.backward()                          │
╰───────────────────────────────────────────────────╯
""",
    "pytest": "train.py:40: in <module>\n    main()\ntrain.py:31: in main\n    loss.backward()\nE   ",
    "one line": PLAIN.removesuffix(RELU + "\n").replace("\n", "   ").replace("backward()   ", "backward()\n"),
    "Windows": PLAIN.removesuffix(RELU + "\n")
    .replace("/home/me/net/", "C:\\Users\\new me\\")
    .replace("\n", "\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_frames(layout):
    error = error_in(LAYOUTS[layout] + RELU)
    assert error.message == RELU_READ
    assert [(line, code) for line, _, code in told(error.failing)] == [
        (40, "main()"),
        (31, "loss.backward()"),
    ]
    assert error.failing[1].function == "main"


@pytest.mark.parametrize("log", [FORWARD + PLAIN, PLAIN + FORWARD])
def test_the_forward_trace_is_kept_apart(log):
    error = error_in(log)
    assert (told(error.failing), told(error.forward)) == (FRAMES, [(12, "forward", "x = self.relu(x)")])
    assert error.message.failed_op == "ReluBackward0"


def test_ranks_that_take_turns_are_told_apart():
    other = PLAIN.replace("31", "77").replace("main", "evaluate")
    lines = zip(PLAIN.splitlines(), other.splitlines(), strict=True)
    error = error_in("".join(f"[rank0]: {own}\n[rank1]: {theirs}\n" for own, theirs in lines))
    assert [frame.line for frame in error.failing] == [40, 31]


def test_a_wrapper_gives_way_to_the_first_telling():
    parent = 'Traceback (most recent call last):\n  File "run.py", line 9, in <module>\n    mp.spawn(main)\n'
    spawned = f"{parent}ProcessRaisedException:\n\n-- Process 1 terminated with the following error:\n{PLAIN}"
    chained = (
        f"{PLAIN}\nThe above exception was the direct cause of the following exception:\n\n{parent}{RELU}"
    )
    assert told(error_in(spawned).failing) == told(error_in(chained).failing) == FRAMES


def test_the_last_error_of_a_log_counts():
    earlier = FORWARD + PLAIN.replace("31", "5").replace("[8, 64]", "[3]")
    error = error_in(earlier + "epoch 1\n" + PLAIN + f"What does '{HEAD}' mean?")
    assert (error.message, told(error.failing), error.forward) == (RELU_READ, FRAMES, ())


def test_a_log_in_json_or_utf16_is_read():
    for text in (
        json.dumps({"error": PLAIN}),
        text_of(PLAIN.encode("utf-16")),
        text_of(b"\xe9\xff" + PLAIN.encode()),
    ):
        assert told(error_in(text).failing) == FRAMES


NAMES = st.from_regex(r"[a-z][a-z_0-9]{0,8}", fullmatch=True)
PREFIXES = st.sampled_from(
    ["", "> ", "[rank3]: ", "(pid=811) ", "2026-01-02 10:11:12 | ", "\x1b[31m", "web-1  | "]
)
NOISE = st.lists(st.text(st.characters(exclude_characters="\x1b"), max_size=40)).map("\n".join)


@given(
    frames=st.lists(st.tuples(NAMES, st.integers(1, 99_999), NAMES), min_size=1, max_size=8),
    shape=st.lists(st.integers(0, 9_999), max_size=5),
    versions=st.tuples(st.integers(0, 10**6), st.integers(0, 10**6)),
    prefix=PREFIXES,
    line_end=st.sampled_from(["\n", "\r\n", "\r", "  \n\n"]),
    noise=st.tuples(NOISE, NOISE),
)
@settings(deadline=None, derandomize=True)
def test_what_is_printed_is_read_back(frames, shape, versions, prefix, line_end, noise):
    lines = ["Traceback (most recent call last):"]
    for name, line, function in frames:
        lines += [f'  File "/srv/{name}.py", line {line}, in {function}', f"    {name}.step()"]
    lines.append(
        f"RuntimeError: {HEAD}: [torch.LongTensor {shape}] is at version {versions[0]}; expected version "
        f"{versions[1]} instead."
    )
    error = error_in(noise[0] + "\n" + "".join(prefix + line + line_end for line in lines) + noise[1])
    assert error.message == Message("modified", "", "torch.LongTensor", tuple(shape), *versions)
    assert [frame[:3] for frame in error.failing] == [(f"/srv/{name}.py", *rest) for name, *rest in frames]
    assert all(
        frame.code.endswith(f"{one[0]}.step()") for frame, one in zip(error.failing, frames, strict=True)
    )


@given(st.lists(st.sampled_from([" ", "\n", "\n  ", " │\n│ "]), min_size=60, max_size=60))
@settings(deadline=None, derandomize=True)
def test_a_message_may_be_wrapped_anywhere(gaps):
    assert (
        error_in("".join(word + gap for word, gap in zip(RELU.split(), gaps, strict=False))).message
        == RELU_READ
    )


@given(
    st.lists(
        st.one_of(
            st.text(max_size=20), st.sampled_from((FORWARD + PLAIN + "".join(LAYOUTS.values())).split(" "))
        )
    )
)
@settings(deadline=None, derandomize=True, max_examples=300)
def test_any_text_round_a_message_leaves_it_found(pieces):
    text = " ".join(pieces)
    assert error_in(f"{text}\n{HEAD}\n{text}").message.kind == "modified"


DEEP = "/home/me/experiments/continuous-control/rollback-study/second-attempt/small-learning-rate/seed-0/"


def wrapped(log, width):
    return "\n".join(line[at : at + width] for line in log.splitlines() for at in range(0, len(line), width))


@pytest.mark.parametrize("copy", [str, str.rstrip], ids=["as shown", "without last spaces"])
@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
def test_a_log_that_a_terminal_wrapped_is_read_at_any_width(prefix, copy):
    log = textwrap.indent((FORWARD + PLAIN).replace("/home/me/net/", DEEP), prefix)
    whole = error_in(log)
    for width in range(20, 300):
        error = error_in("\n".join(map(copy, wrapped(log, width).split("\n"))))
        assert error.message == whole.message, width
        for read, printed in zip(error.failing + error.forward, whole.failing + whole.forward, strict=True):
            assert read[:3] == printed[:3], width
            assert printed.code.split()[-1] in read.code, width


def test_text_round_a_wrapped_log_may_be_wider():
    log = PLAIN.replace("/home/me/net/", DEEP)
    error = error_in(f"{'I get this whenever I train. ' * 9}\n\n{wrapped(log, 80)}\n\nAny idea?")
    assert error == error_in(log)


@pytest.mark.parametrize("length", [146, 152])
@pytest.mark.slow
def test_a_path_that_rich_folded_is_read_at_any_width(tmp_path, length):
    # The folder is padded, so that the breaks fall alike wherever the test runs.
    script = tmp_path / "x".ljust(length - len(str(tmp_path)), "x") / "train.py"
    script.parent.mkdir(parents=True)
    script.write_text(f"def main():\n    raise RuntimeError(TEXT)\n\n\nTEXT = {RELU!r}\n\n\nmain()\n")
    with pytest.raises(RuntimeError) as raised:
        runpy.run_path(str(script))
    for width in range(50, 101):
        console = Console(file=io.StringIO(), width=width)
        console.print(Traceback.from_exception(raised.type, raised.value, raised.tb, extra_lines=0))
        frames = error_in(console.file.getvalue()).failing[-2:]
        assert [frame[:3] for frame in frames] == [(str(script), 8, "<module>"), (str(script), 2, "main")]


def test_a_forward_trace_without_its_heading_is_no_failing_one():
    error = error_in(FORWARD.partition("\n")[2] + RELU)
    assert (error.failing, told(error.forward)) == ((), [(12, "forward", "x = self.relu(x)")])


def test_a_message_that_was_typed_again_is_read():
    assert error_in(RELU.replace(": [torch", ":[torch").replace("64]]", "64]")).message == RELU_READ
    assert error_in(RELU.replace("[8,", "[BS,")).message.shape == (-1, 64)


@pytest.mark.parametrize("line_end", ["\n", " "])
def test_a_frame_whose_name_a_web_page_dropped_is_the_top_level(line_end):
    log = PLAIN.replace("<module>\n", line_end).replace("in      main", "in main")
    assert told(error_in(log).failing) == FRAMES


def test_a_message_that_is_cut_short_is_read_with_its_frames():
    frame = 'File "main.py", line 3, in <module>\n    loss.backward()\n'
    error = error_in(f"{frame}RuntimeError: one of the variables needed for gradien")
    assert (error.message.kind, [one.line for one in error.failing]) == ("modified", [3])
    assert error_in(f"{frame}RuntimeError: one of the variables is unused") is None
