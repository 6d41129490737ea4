"""The equations of the paper on dense tensors. Only the weights come from the product."""

import math

import torch
from torch.nn.functional import gelu, layer_norm


def linear(w, name, x):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def norm(w, name, x):
    return layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"], eps=1e-6)


def encoder(w, name, x, present, layers, heads):
    mask = present[:, :, None] * present[:, None, :]
    for block in (f"{name}.blocks.{layer}" for layer in range(layers)):
        qkv = linear(w, f"{block}.qkv", norm(w, f"{block}.attention_norm", x))
        outputs = []
        for q, k, v in zip(*(part.chunk(heads, -1) for part in qkv.chunk(3, -1)), strict=True):
            scores = (q @ k.mT).masked_fill(mask == 0, -1e9) / math.sqrt(q.shape[-1])  # equation 1
            outputs.append(scores.softmax(-1) @ v)
        x = x + linear(w, f"{block}.out", torch.cat(outputs, -1))
        hidden = linear(w, f"{block}.expand", norm(w, f"{block}.feedforward_norm", x)).relu()
        x = x + linear(w, f"{block}.contract", hidden)
    return norm(w, f"{name}.norm", x)


def graph_loss(z, present, labels, known):
    shared = known @ known.T
    target = torch.where(shared > 0, (labels * known) @ (labels * known).T / shared, 0)  # 2
    n, m = present.shape
    total = 0 * z.sum()
    for view in range(m):
        unit = z[:, view] / z[:, view].norm(dim=1, keepdim=True)
        s = (unit @ unit.T + 1) / 2  # equation 3
        counted = torch.outer(present[:, view], present[:, view]) * (1 - torch.eye(n))
        terms = target * (s + 1e-5).log() + (1 - target) * (1 - s + 1e-5).log()
        if counted.any():
            total = total - (terms * counted).sum() / (2 * m * counted.sum())  # equation 4
    return total


def masked_cross_entropy(logits, labels, known):
    p = logits.sigmoid()
    return -((labels * p.log() + (1 - labels) * (1 - p).log()) * known).sum() / known.sum()  # 6


def dense_forward(w, params, views, present, labels, known):
    """Outputs and losses. `w` maps names to weights, and the masks are floats."""
    embedded = []
    for v, view in enumerate(views):
        hidden = gelu(view @ w[f"embedding.first.{v}.weight"] + w[f"embedding.first.{v}.bias"])
        embedded.append(linear(w, f"embedding.second.{v}", hidden))
    z = encoder(
        w, "vformer", torch.stack(embedded, 1), present, params.vformer_layers, params.heads
    )
    shares = (w["fusion.weights"].abs() ** params.gamma).exp() * present
    fused = (shares[:, :, None] * z).sum(1) / shares.sum(1, keepdim=True)  # equation 5
    result = {"z": z, "graph_loss": graph_loss(z, present, labels, known)}
    if params.cformer_layers:
        x = torch.cat([fused[:, None], w["cformer.class_tokens"].expand(len(fused), -1, -1)], 1)
        x = encoder(w, "cformer", x, torch.ones(x.shape[:2]), params.cformer_layers, params.heads)
        fused = x[:, 0]
        result["class_logits"] = (x[:, 1:] * w["class_heads.weight"]).sum(2) + w["class_heads.bias"]
        result["class_loss"] = masked_cross_entropy(result["class_logits"], labels, known)
    result["logits"] = linear(w, "head", fused)
    result["main_loss"] = masked_cross_entropy(result["logits"], labels, known)
    odds = result["logits"].exp()
    rows, true = torch.nonzero(labels * known, as_tuple=True)
    surprises = -(odds[rows, true] / (odds * known).sum(1)[rows]).log()
    result["ranking_loss"] = surprises.sum() / max(len(rows), 1)
    result["loss"] = (  # equation 7, and the ranking loss
        result["main_loss"]
        + params.alpha * result["graph_loss"]
        + params.beta * result.get("class_loss", 0)
        + params.ranking_weight * result["ranking_loss"]
    )
    return result
