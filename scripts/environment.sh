# Sourced by the other scripts. `prepare NAME [EXTRAS]` installs the checkout into the virtual environment
# NAME, unless that is up to date, and sets $checkout and $bin.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

prepare() {
    local venv="$checkout/$1" extras="${2:-}" python="${PYTHON:-python3}" wanted
    bin="$venv/bin"
    wanted="$checkout $extras $(cksum <"$checkout/pyproject.toml")"
    if [ -x "$bin/python" ] && [ "$(cat "$venv/installed" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        echo "inplacefix needs Python 3.10 or newer; name one with PYTHON=/path/to/python" >&2
        exit 2
    fi
    echo "Installing into $venv ..." >&2
    "$python" -m venv "$venv" >&2
    # Standard output and input belong to the command that follows.
    "$bin/python" -m pip install --quiet --disable-pip-version-check --editable "$checkout$extras" >&2 </dev/null
    # pip writes no bytecode for an editable install, and neither may Python. Without it each start is slow.
    (cd "$checkout" && "$bin/python" -m compileall -q analysis cli codemods tracing workspace) >&2 || true
    echo "$wanted" >"$venv/installed"
}
