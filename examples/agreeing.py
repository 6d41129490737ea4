"""LMVCAT with one more loss: each present view's code is pulled towards the fused one."""

import lmvcat


class Agreeing(lmvcat.LMVCAT):
    fixed_step = True

    class Params(lmvcat.LMVCAT.Params):
        agreement: float = 0.1

    def losses(self, output, batch):
        gaps = (output.view_codes - output.fused[:, None]).square().mean(dim=2)  # rows x views
        gap = (gaps * batch.view_mask).sum() / batch.view_mask.sum()
        return super().losses(output, batch) | {"agreement_loss": (self.params.agreement, gap)}
