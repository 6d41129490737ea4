"""A metric of the user's own."""


def top_hit(scores, labels, label_mask):
    return float(labels[range(len(scores)), scores.argmax(axis=1)].mean())
