"""`make gpu-check`: the CUDA path, checked and timed on a real GPU."""
