"""Training losses."""

from functools import partial

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional as F

from brainbleed.labels import UNSPECIFIED
from brainbleed.networks.graph import graph_losses

SMALL_BLEED_PIXELS = 100


class BloodSubtypeLoss(nn.Module):
    """Cross-entropy and Dice on "blood or not", plus cross-entropy on the subtype where it is known.

    The prediction has a logit for blood and then one for each subtype, or none. The target has two channels: the
    share of the pixel that is blood, and its label. Blood of unspecified subtype trains only the first logit.
    """

    def __init__(self, bce_weight: float = 3.0, dice_weight: float = 1.0, subtype_weight: float = 0.2) -> None:
        super().__init__()
        self.bce_weight, self.dice_weight, self.subtype_weight = bce_weight, dice_weight, subtype_weight
        self.dice = DiceLoss(batch=True, squared_pred=True, smooth_nr=0.1, smooth_dr=0.1)

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        logit, blood, label = prediction[:, :1].float().contiguous(), target[:, :1], target[:, 1].long()
        loss = self.bce_weight * F.binary_cross_entropy_with_logits(logit, blood)
        # In the batch's Dice, a crop counts by the root of its blood, so that small bleeds are worth finding.
        scale = (blood.sum((1, 2, 3), keepdim=True) + SMALL_BLEED_PIXELS) ** -0.25
        loss = loss + self.dice_weight * self.dice(logit.sigmoid() * scale, blood * scale)
        known = (blood[:, 0] > 0.5) & (label > 0) & (label != UNSPECIFIED)
        if prediction.shape[1] > 1 and known.any():
            # Each crop counts by the root of its blood, or large clots would drown the thin subtypes.
            weights = known.sum((1, 2), keepdim=True).rsqrt().expand_as(known)[known]
            errors = F.cross_entropy(
                prediction.movedim(1, -1)[known][:, 1:].float(), label[known] - 1, reduction="none"
            )
            loss = loss + self.subtype_weight * (errors * weights).sum() / weights.sum()
        return loss


class SCGLoss(nn.Module):
    """SCG-GCN's whole loss: ``loss`` on the output and on the CNN module's coarse map, plus the graph's two losses.

    ``parts`` holds the last values, for the logs.
    """

    def __init__(
        self, loss: nn.Module, network: nn.Module, coarse_weight: float = 1.0, graph_weight: float = 1.0
    ) -> None:
        super().__init__()
        self.loss, self.coarse_weight, self.graph_weight = loss, coarse_weight, graph_weight
        self._graph_losses = partial(graph_losses, network)
        self.parts: dict[str, float] = {}

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        coarse, graph = self.loss(prediction[:, -1:], target), self._graph_losses()
        self.parts = {name: value.item() for name, value in {"coarse_loss": coarse, **graph}.items()}
        return (
            self.loss(prediction[:, :-1], target)
            + self.coarse_weight * coarse
            + self.graph_weight * sum(graph.values())
        )
