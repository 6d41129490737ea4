"""Anyone's script as a method: its line, its files, and its processes."""
