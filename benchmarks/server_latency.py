"""Times the language server from an edit to its diagnostics, as an editor sees it, against parsing the file.

The edits are made in the editor's buffer only, so no file changes.
Run with the `test` extra installed: python benchmarks/server_latency.py PROJECT FILE
"""

import argparse
import ast
import asyncio
import gc
import statistics
import sys
import time
from pathlib import Path

import pytest_lsp
from lsprotocol import types

EDITS = 40
SECONDS_BETWEEN_EDITS = 0.2
TARGET_RATIO = 25


def shifting_edits(text):
    return ["#\n" * count + text for count in range(1, EDITS + 1)]


def method_edits(text):
    """Each adds a statement to another function, so that cheap and costly ones all have their turn."""
    lines = text.split("\n")
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    ends = [node.body[-1] for node in functions if lines[node.body[-1].lineno - 1].startswith(" ")]
    ends = [end for end in ends if not getattr(end, "decorator_list", None)]
    ends = [end for end in ends if not lines[end.lineno - 1][: end.col_offset].strip()]
    edits = []
    for count in range(EDITS if ends else 0):
        end = ends[count * len(ends) // EDITS]
        indent = lines[end.lineno - 1][: end.col_offset]
        # Within one element, so that the numbers of the other lines hold.
        lines[end.lineno - 1] = f"{indent}edited_{count} = {count}\n{lines[end.lineno - 1]}"
        edits.append("\n".join(lines))
    return edits


def parse_seconds(text):
    seconds = []
    gc.disable()
    for _ in range(21):
        start = time.perf_counter()
        ast.parse(text)
        seconds.append(time.perf_counter() - start)
    gc.enable()
    return statistics.median(seconds)


async def time_edits(project, path, texts):
    """Seconds until the diagnostics: for opening the file with the first text, then for each edit."""
    command = [sys.executable, "-m", "inplacefix.cli", "server"]
    client = await pytest_lsp.ClientServerConfig(server_command=command).start()
    await client.initialize_session(
        types.InitializeParams(types.ClientCapabilities(), root_uri=project.as_uri())
    )
    seconds = []
    for version, text in enumerate(texts):
        await asyncio.sleep(SECONDS_BETWEEN_EDITS)
        start = time.perf_counter()
        if version:
            document = types.VersionedTextDocumentIdentifier(version=version, uri=path.as_uri())
            change = types.TextDocumentContentChangeWholeDocument(text)
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(path.as_uri(), "python", version, text)
            client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        seconds.append(time.perf_counter() - start)
        # The server logs a file that does not parse, which would be quick for the wrong reason.
        if client.messages or client.log_messages:
            raise SystemExit(f"edit {version} was not analysed: {client.messages} {client.log_messages}")
    await client.shutdown_session()
    await client.stop()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("project", type=Path, help="the folder that the editor has open")
    parser.add_argument("file", type=Path, help="the file to edit, from that folder")
    arguments = parser.parse_args()
    project = arguments.project.resolve()
    path = project / arguments.file
    text = path.read_text(encoding="utf-8")
    parse = parse_seconds(text)
    print(f"{len(text.splitlines())} lines, parsed in {parse * 1000:.1f} ms; target {TARGET_RATIO}x")
    worst = 0
    for name, edits in (("all lines shift", shifting_edits(text)), ("inside a function", method_edits(text))):
        if edits:
            opening, *seconds = asyncio.run(time_edits(project, path, [text, *edits]))
            median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
            figures = [f"{one * 1000:5.0f} ms {one / parse:5.1f}x" for one in (median, slow, opening)]
            print("{:18} median {}   95th percentile {}   opening {}".format(name, *figures))
            worst = max(worst, slow / parse)
    return int(worst > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
