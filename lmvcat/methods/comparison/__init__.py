"""DM2L, and the eight methods that the LMVCAT paper compares itself with.

Shapes are written with n rows, c labels, d features and k latent dimensions. SciPy, scikit-learn
and PyTorch are imported where they are used, so that checking a study file stays quick.
"""
