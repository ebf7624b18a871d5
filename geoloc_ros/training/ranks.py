"""Several processes under torchrun that together act as one, on one batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, distributed, nn


def rank() -> int:
    return int(distributed.get_rank()) if distributed.is_initialized() else 0


def count() -> int:
    return int(distributed.get_world_size()) if distributed.is_initialized() else 1


def device() -> torch.device:
    return (
        torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if torch.cuda.is_available() else torch.device("cpu")
    )


@contextmanager
def joined() -> Iterator[None]:
    """Join the other ranks, if torchrun started any."""
    if torch.cuda.is_available():
        torch.cuda.set_device(device())
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def barrier() -> None:
    if count() > 1:
        distributed.barrier()


def from_all(value: Any) -> list[Any]:
    """Every rank's value, in rank order."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def gathered(part: Tensor) -> Tensor:
    """All ranks' parts of a batch, joined. Every rank then computes the whole loss, and the gradient through its
    own part. That is scaled up here, because DistributedDataParallel takes the ranks' mean and not their sum."""
    if count() == 1:
        return part
    parts = [torch.empty_like(part, memory_format=torch.contiguous_format) for _ in range(count())]
    distributed.all_gather(parts, part.detach().contiguous())
    parts[rank()] = part.clone()
    if part.requires_grad:
        parts[rank()].register_hook(lambda gradient: gradient * count())
    return torch.cat(parts)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor) -> Tensor:
        total = value.clone()
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient.contiguous())


class _JointBatchNorm(nn.BatchNorm2d):
    """Takes its statistics over all ranks. torch's SyncBatchNorm does that on GPUs only."""

    def forward(self, image: Tensor) -> Tensor:
        if not self.training:
            return super().forward(image)
        values = image.float()
        mean = _Sum.apply(values.mean((0, 2, 3), keepdim=True)) / count()
        variance = _Sum.apply((values - mean).square().mean((0, 2, 3), keepdim=True)) / count()
        samples = values[:, 0].numel() * count()
        with torch.no_grad():
            self.running_mean.lerp_(mean.flatten(), self.momentum)
            self.running_var.lerp_(variance.flatten() * samples / (samples - 1), self.momentum)
        normal = (values - mean) * torch.rsqrt(variance + self.eps)
        return (normal * self.weight[:, None, None] + self.bias[:, None, None]).to(image.dtype)


class _JointBatchNormAct(_JointBatchNorm):
    """The same for timm's layer that holds its activation too, as in EfficientNet."""

    def forward(self, image: Tensor) -> Tensor:
        return self.act(self.drop(super().forward(image)))


def parallel(model: nn.Module) -> nn.Module:
    """The model, with its gradients and its batch statistics shared among the ranks."""
    if count() == 1:
        return model
    joint = {nn.BatchNorm2d: _JointBatchNorm, BatchNormAct2d: _JointBatchNormAct}
    for module in model.modules():
        if type(module) in joint:
            module.__class__ = joint[type(module)]
    return nn.parallel.DistributedDataParallel(model, static_graph=True)  # which may leave weights unused
