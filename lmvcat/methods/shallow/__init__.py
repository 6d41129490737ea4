"""DM2L, and the other solvers that the LMVCAT paper compares itself with.

Shapes are written with n rows, c labels, d features and k latent dimensions. SciPy and
scikit-learn are imported where they are used, so that checking a study file stays quick.
"""
