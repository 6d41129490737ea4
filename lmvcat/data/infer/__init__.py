"""From named arrays or a table to views, labels and masks. No file is opened here."""
