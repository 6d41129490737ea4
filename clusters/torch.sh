#!/usr/bin/env bash
# Puts the right build of torch into .venv, before the project is installed there.
#
#   LMVCAT_TORCH         pypi (CUDA 13 on Linux), cu126 (older drivers and GPUs) or cpu
#   LMVCAT_TORCH_INDEX   a mirror of PyTorch's indexes
set -euo pipefail
pip() { .venv/bin/python -m pip "$@"; }

installed=$(cat .venv/torch-build 2>/dev/null || true)
wanted=${LMVCAT_TORCH:-$installed}
index=${LMVCAT_TORCH_INDEX:-https://download.pytorch.org/whl}

# Its dependencies come with the usual install. Any build meets the pin, so pip must be forced.
from_index() {
    pip install --quiet --force-reinstall --no-deps --retries 0 --timeout 10 \
        --index-url "$index/$1" --constraint constraints.txt torch
}

# CUDA 12's and 13's packages write the same files, so pip would take one's for the other's.
drop_nvidia() {
    local found
    found=$(pip list --format=freeze | grep -io '^nvidia[-_][^=]*') || return 0
    pip uninstall --quiet --yes $found
}

case $wanted in
    "")
        wanted=pypi
        # With no GPU, PyPI's build is 2.7 GB for nothing. A user's own index is left to decide.
        if [ "$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null &&
            ! pip config list | grep -E 'index-url|find-links|no-index' >/dev/null &&
            ! pip show --quiet torch 2>/dev/null; then
            if from_index cpu; then
                wanted=cpu
            else
                echo "The CPU build of torch could not be had, so the usual one is installed." >&2
            fi
        fi
        ;;
    "$installed") ;;
    pypi) [ -z "$installed" ] || { pip uninstall --quiet --yes torch; drop_nvidia; } ;;
    cpu | cu126) from_index "$wanted"; drop_nvidia ;;
    *)
        echo "LMVCAT_TORCH is '$wanted'. Set it to pypi, cu126 or cpu." >&2
        exit 2
        ;;
esac
echo "$wanted" >.venv/torch-build
