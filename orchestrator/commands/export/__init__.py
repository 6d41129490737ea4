"""`lmvcat-sweep export`: a study as a paper's supplement, with nothing about any single row."""
