#!/usr/bin/env bash
# Lets `ray down` find `ray` on the head, and people find `lmvcat-sweep`.
# The folder goes last on PATH, so that it hides none of the account's own programs.
set -euo pipefail

line='export PATH="$PATH:$HOME/lmvcat-cluster/.venv/bin"'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
