"""`make bench`: every figure beside its target. Run it on an otherwise idle machine."""

import subprocess
import sys

# A process each, since they set threads and the allocator differently.
PARTS = (
    "model",
    "successors",
    "orchestration",
    "busy_gpus",
    "second_trial",
    "growth",
    "reading",
    "kernel_ridge",
    "protocols",
    "search",
    "history",
    "watching",
    "commands",
    "explain",
    "fixed_costs",
    "wide",
    "auto",
)

sys.exit(max(subprocess.call([sys.executable, "-m", f"benchmarks.{part}"]) for part in PARTS))
