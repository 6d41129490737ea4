#!/usr/bin/env bash
# Installs the project on this node, in a virtual environment beside the synced code.
set -euo pipefail
system_path=$PATH
source "$(dirname "$0")/environment.sh"
PATH=$system_path
cd "$LMVCAT_ROOT"

fail() {
    echo "$(hostname -s): $*" >&2
    exit 1
}

# Every node tries the same order, because Ray needs one minor version on all of them.
find_python() {
    for python in "$@"; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}

# Nodes that share a home folder take turns, and only the first one installs.
exec 9>install.lock
flock 9

wanted=$(cat pyproject.toml constraints.txt - <<<"${LMVCAT_PYTHON:-}${LMVCAT_TORCH:-}" | sha256sum)
if [ "$(cat .venv/installed 2>/dev/null)" = "$wanted" ] && .venv/bin/python -c ''; then
    echo "The installation is up to date."
    exit
fi

if [ -n "${LMVCAT_PYTHON:-}" ]; then
    find_python "$LMVCAT_PYTHON" ||
        fail "$LMVCAT_PYTHON is not Python 3.11 or newer. Fix LMVCAT_PYTHON in clusters/hosts.sh."
else
    find_python python3.11 python3.12 python3.13 python3 ||
        fail "found no Python 3.11 or newer. Install one, or set LMVCAT_PYTHON in clusters/hosts.sh."
fi

version='import sys; print(sys.version, sys.base_prefix)'
if [ "$(.venv/bin/python -c "$version" 2>/dev/null)" != "$("$python" -c "$version")" ] ||
    [ ! -x .venv/bin/pip ]; then
    "$python" -m venv --clear .venv ||
        fail "$python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv."
fi

rm -f .venv/installed
LMVCAT_TORCH=${LMVCAT_TORCH:-} bash clusters/torch.sh
.venv/bin/python -m pip install --progress-bar off --constraint constraints.txt --editable .
echo "$wanted" >.venv/installed
