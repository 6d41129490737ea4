"""One file a format: from bytes to named arrays or a table."""
