"""Training losses."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from monai.losses import DiceLoss, FocalLoss, TverskyLoss
from torch import nn
from torch.nn import functional as F

from brainbleed.labels import BLOOD_CHANNELS, REGIONS, UNSPECIFIED
from brainbleed.networks.graph import SelfConstructingGraph, graph_losses

SMALL_BLEED_PIXELS = 100


class BloodLoss(nn.Module):
    """Cross-entropy and Dice of a logit against the share of each pixel that is blood."""

    def __init__(self, bce_weight: float = 3.0, dice_weight: float = 1.0) -> None:
        super().__init__()
        self.bce_weight, self.dice_weight = bce_weight, dice_weight
        self.dice = DiceLoss(batch=True, squared_pred=True, smooth_nr=0.1, smooth_dr=0.1)

    def forward(self, logit: torch.Tensor, blood: torch.Tensor) -> torch.Tensor:
        # In the batch's Dice, a crop counts by the root of its blood, so that small bleeds are worth finding.
        scale = (blood.sum((1, 2, 3), keepdim=True) + SMALL_BLEED_PIXELS) ** -0.25
        dice = self.dice(logit.sigmoid() * scale, blood * scale)
        return self.bce_weight * F.binary_cross_entropy_with_logits(logit, blood) + self.dice_weight * dice


class BloodSubtypeLoss(nn.Module):
    """``blood_loss`` on "blood or not", plus cross-entropy on the subtype where it is known.

    The prediction has a logit for blood and then one for each subtype, or none. The target has two channels: the
    share of the pixel that is blood, and its label. Blood of unspecified subtype trains only the first logit.
    ``subtype_balance`` weights each subtype's pixels.

    ``blood_loss`` is any loss on logits. One that takes a softmax gets two classes, background and blood.
    """

    def __init__(
        self,
        blood_loss: nn.Module | None = None,
        subtype_weight: float = 0.2,
        subtype_balance: Sequence[float] = (1, 1, 1, 1, 1),
    ) -> None:
        super().__init__()
        self.blood_loss, self.subtype_weight, self.subtype_balance = (
            blood_loss or BloodLoss(),
            subtype_weight,
            subtype_balance,
        )
        self._takes_softmax, self._takes_indices = (
            any(getattr(part, name, False) is True for part in self.blood_loss.modules() for name in names)
            for names in (("softmax", "use_softmax"), ("to_onehot_y",))
        )

    def _on_blood(self, logit: torch.Tensor, blood: torch.Tensor) -> torch.Tensor:
        if not self._takes_softmax:
            return self.blood_loss(logit, blood)
        target = blood.round() if self._takes_indices else torch.cat([1 - blood, blood], dim=1)
        return self.blood_loss(torch.cat([torch.zeros_like(logit), logit], dim=1), target)

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        blood, label = target[:, :1], target[:, 1].long()
        loss = self._on_blood(prediction[:, :1].float().contiguous(), blood)
        if prediction.shape[1] > 1 and (known := (blood[:, 0] > 0.5) & (label > 0) & (label != UNSPECIFIED)).any():
            # Each crop counts by the root of its blood, or large clots would drown the thin subtypes.
            weights = known.sum((1, 2), keepdim=True).rsqrt().expand_as(known)[known]
            weights = weights * weights.new_tensor(self.subtype_balance)[label[known] - 1]
            errors = F.cross_entropy(
                prediction.movedim(1, -1)[known][:, 1:BLOOD_CHANNELS].float(), label[known] - 1, reduction="none"
            )
            loss = loss + self.subtype_weight * (errors * weights).sum() / weights.sum()
        return loss


class AnatomyLoss(nn.Module):
    """``loss`` on blood and subtype, plus cross-entropy on region, side and edema in the samples that have them.

    The prediction goes on after its first six channels as ``labels`` says. The target goes on after its first two with
    the region's index, the side and the edema, which are -1 where they are not known.
    """

    def __init__(self, loss: nn.Module, region_weight: float, side_weight: float, edema_weight: float) -> None:
        super().__init__()
        self.loss, self.weights = (
            loss,
            {"region_loss": region_weight, "side_loss": side_weight, "edema_loss": edema_weight},
        )
        self.parts: dict[str, torch.Tensor] = {}

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        blood, anatomy = prediction.tensor_split([BLOOD_CHANNELS], dim=1)
        # Every third pixel tells enough. An even stride would train only one phase of the pixel shuffle.
        regions, left, edema = anatomy[..., ::3, ::3].float().split([len(REGIONS), 1, 1], dim=1)
        true_region, true_left, true_edema = target[:, 2:, ::3, ::3].unbind(1)
        known, inside = true_region >= 0, true_region > 0
        errors = {
            "region_loss": (F.cross_entropy(regions, true_region.clamp(min=0).long(), reduction="none"), known),
            "side_loss": (
                F.binary_cross_entropy_with_logits(left[:, 0], true_left.clamp(min=0), reduction="none"),
                inside,
            ),
            "edema_loss": (
                F.binary_cross_entropy_with_logits(edema[:, 0], true_edema.clamp(min=0), reduction="none"),
                known,
            ),
        }
        terms = {
            name: (error * counted).sum() / counted.sum().clamp(min=1) for name, (error, counted) in errors.items()
        }
        self.parts = {name: term.detach() for name, term in terms.items()}
        return self.loss(blood, target[:, :2]) + sum(self.weights[name] * term for name, term in terms.items())


class FocalTverskyLoss(TverskyLoss):
    """``(1 - Tversky index) ** gamma`` on the batch's logits: equations 14 and 15 of the SCG-GCN paper.

    As there, ``beta`` weights false positives and ``1 - beta`` false negatives. MONAI's ``beta`` is the opposite.
    """

    def __init__(self, beta: float = 0.3, gamma: float = 4 / 3) -> None:
        super().__init__(sigmoid=True, alpha=beta, beta=1 - beta, batch=True, reduction="none")
        self.gamma = gamma

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return super().forward(input, target).pow(self.gamma).sum()


class MultiTaskLoss(nn.Module):
    """CSR-SAM's loss: focal loss on the slice's class, plus ``balance`` times the sum of the branches' Dice losses.

    The prediction is that of :class:`brainbleed.networks.MultiTaskCSRSAM`, and the target as for
    :class:`BloodSubtypeLoss`. Class 0 is label 1, and so on. A sample without blood of those labels has no class.
    """

    def __init__(self, balance: float = 1.0, gamma: float = 2.0, num_classes: int = 2) -> None:
        super().__init__()
        self.balance, self.num_classes = balance, num_classes
        self.focal = FocalLoss(to_onehot_y=True, gamma=gamma, use_softmax=True, reduction="none")
        self.dice = DiceLoss(sigmoid=True, batch=True, reduction="sum")
        self.parts: dict[str, torch.Tensor] = {}

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        finest, classes, coarser = prediction.float().tensor_split([1, 1 + self.num_classes], dim=1)
        branches, blood = torch.cat([finest, coarser], dim=1), target[:, :1]
        label = (target[:, 1] * (blood[:, 0] > 0)).amax((1, 2)).round()
        known = (label > 0) & (label <= self.num_classes)
        errors = self.focal(classes[:, :, :1, 0], (label - 1).where(known, 0)[:, None, None]).sum((1, 2))
        focal, dice = (errors * known).sum() / known.sum().clamp(1), self.dice(branches, blood.expand_as(branches))
        self.parts = {"focal_loss": focal.detach(), "dice_loss": dice.detach()}
        return focal + self.balance * dice


class SCGLoss(nn.Module):
    """SCG-GCN's whole loss: ``loss`` on the output and on the CNN module's coarse map, plus the graph's two losses.

    A network that has no coarse map or no graph is spared those terms. ``parts`` holds their last values, for the logs.
    """

    def __init__(
        self, loss: nn.Module, network: nn.Module, coarse_weight: float = 1.0, graph_weight: float = 1.0
    ) -> None:
        super().__init__()
        self.loss, self.coarse_weight, self.graph_weight = loss, coarse_weight, graph_weight
        modules = list(network.modules())
        self._has_coarse_map = any(getattr(module, "has_coarse_map", False) for module in modules)
        has_graph = any(isinstance(module, SelfConstructingGraph) for module in modules)
        self._graph_losses: Callable[[], dict[str, torch.Tensor]] = (
            partial(graph_losses, network) if has_graph else dict
        )
        self.parts: dict[str, torch.Tensor] = {}

    def forward(self, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        terms = self._graph_losses()
        total = self.graph_weight * sum(terms.values())
        if self._has_coarse_map:
            prediction, terms["coarse_loss"] = prediction[:, :-1], self.loss(prediction[:, -1:], target)
            total = total + self.coarse_weight * terms["coarse_loss"]
        total = total + self.loss(prediction, target)
        self.parts = getattr(self.loss, "parts", {}) | {name: value.detach() for name, value in terms.items()}
        return total  # type: ignore[return-value]
