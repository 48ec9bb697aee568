"""Muon for convolutional networks. ``torch.optim.Muon`` takes only matrices, and uses bf16 on CPUs that lack it."""

from typing import Any

import torch

from brainbleed.hardware import uses_float32


class Muon(torch.optim.AdamW):
    """Orthogonalizes the momentum of each convolution's kernel (Jordan et al., 2024); AdamW takes the other weights.

    Updates are scaled to AdamW's usual size, so one learning rate serves both.
    """

    MOMENTUM = 0.9
    MIN_CHANNELS = 8

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.ndim != 4 or len(weight) < self.MIN_CHANNELS:
                    continue
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                state["momentum"].lerp_(weight.grad, 1 - self.MOMENTUM)
                update = _orthogonalize(weight.grad.lerp(state["momentum"], self.MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-0.2 * group["lr"] * max(update.shape) ** 0.5)
                weight.grad = None  # So that AdamW passes over it.
        return super().step(closure)


def _orthogonalize(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.float32 if uses_float32(matrix.device) else torch.bfloat16)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), matrix, beta=3.4445)
    return matrix
