"""The work behind each lmvcat-sweep command but `run`."""
