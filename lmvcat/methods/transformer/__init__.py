"""A released path. LMVCAT is in lmvcat.methods.lmvcat."""
