"""From a study and its records to keys and the next trials. Nothing is written here."""
