import numpy as np


def squash(logits):
    return 1 / (1 + np.exp(-logits))
