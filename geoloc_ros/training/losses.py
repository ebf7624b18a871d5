"""The papers' losses. A grid encoder's cells are each scored by themselves, against that cell of the other tiles."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from geoloc_ros.training.recipe import Loss

_MIN_TEMPERATURE = 0.01  # DCL has no lower bound once the pairs are apart, and would drive τ to 0
_EXCLUDED = -1e4  # a logit that counts for nothing, without the NaN gradients of -inf


class Criterion(nn.Module):
    def __init__(self, loss: Loss) -> None:
        super().__init__()
        self.loss = loss
        self.log_temperature = nn.Parameter(torch.tensor(math.log(loss.temperature)))

    def forward(self, drone: Tensor, satellite: Tensor, negative: Tensor, weights: Tensor) -> Tensor:
        """Matching (cells, B, D) vectors, which (B, B) pairs are negatives, and (cells, B) weights → the mean loss."""
        per_pair = self._triplet if "triplet" in self.loss.name else self._contrastive
        weights = weights * negative.any(1)
        return (per_pair(drone, satellite, negative) * weights).sum() / weights.sum().clamp(min=1e-6)

    def _contrastive(self, drone: Tensor, satellite: Tensor, negative: Tensor) -> Tensor:
        logits = (drone / self.log_temperature.exp().clamp(min=_MIN_TEMPERATURE)) @ satellite.transpose(1, 2)
        positive, negatives = logits.diagonal(dim1=1, dim2=2), logits.masked_fill(~negative, _EXCLUDED)
        if self.loss.name == "infonce":
            return torch.logaddexp(positive, negatives.logsumexp(2)) - positive
        forward = negatives.logsumexp(2) - self.loss.attraction * positive
        if self.loss.name == "dcl":
            return forward
        return forward + self.loss.gamma * (negatives.logsumexp(1) - self.loss.attraction * positive)

    def _triplet(self, drone: Tensor, satellite: Tensor, negative: Tensor) -> Tensor:
        """Each drone view is an anchor, with every negative of the batch in turn."""
        loss = self.loss
        # With -similarity as the distance, the cosine forms are the Euclidean ones.
        distance = -drone @ satellite.transpose(1, 2) if loss.distance == "cosine" else torch.cdist(drone, satellite)
        positive = distance.diagonal(dim1=1, dim2=2)[..., None]
        gap = positive - distance
        terms = functional.relu(gap + loss.margin) if loss.name == "triplet" else functional.softplus(loss.alpha * gap)
        if loss.name == "advanced_triplet":
            terms = torch.logaddexp(terms, loss.beta * positive)
        elif loss.name == "piecewise_triplet":  # CCA's prose, not its Eq. 7: the term starts once the pair is apart
            terms = torch.where(-gap >= loss.margin, torch.logaddexp(terms, loss.beta * positive), terms)
        return (terms * negative).sum(2) / negative.sum(1).clamp(min=1)
