"""From a study and its records to keys and the next trials. No I/O happens here."""
