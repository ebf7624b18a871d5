"""Reinhard colour transfer. It is part of the encoder's graph, so it runs wherever the encoder does."""

import torch
from torch import Tensor, nn

# Reinhard, Ashikhmin, Gooch and Shirley, "Color transfer between images" (2001).
_LMS_FROM_RGB = [[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]
_LAB_FROM_LOG_LMS = [[1, 1, 1], [1, 1, -2], [1, -1, 0]]  # each row is then made a unit vector
_BLACK = 1.0  # grey levels; the logarithm needs a floor
MAX_GAIN = 4.0  # a grey or blank picture has no spread, only noise, which must not be stretched into colour


class ColourTransfer(nn.Module):
    """Moves each picture's mean and spread in ℓαβ to a target's."""

    def __init__(self) -> None:
        super().__init__()
        lms = torch.tensor(_LMS_FROM_RGB, dtype=torch.float64)
        lab = nn.functional.normalize(torch.tensor(_LAB_FROM_LOG_LMS).double()) / torch.tensor(10.0).log()
        for name, matrix in {"lms": lms, "lab": lab, "from_lab": lab.inverse(), "from_lms": lms.inverse()}.items():
            self.register_buffer(name, matrix.float().contiguous(), persistent=False)

    def forward(self, rgb: Tensor, valid: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) from 0 to 255, its (B, 1, H, W) weights, and the target's (2, 3) means and deviations
        → the recoloured pictures, and their own (B, 2, 3) statistics before it."""
        lab = self.lab @ (self.lms @ rgb.flatten(2)).clamp(min=_BLACK).log()
        # Means, not sums: a count of pixels overflows TensorRT's half precision.
        weights = valid.flatten(2) / valid.mean((2, 3))[..., None].clamp(min=1e-4)
        mean = (lab * weights).mean(2, keepdim=True)
        centred = lab - mean
        spread = (centred * centred * weights).mean(2, keepdim=True).sqrt()
        gain = target[1, :, None] / torch.maximum(spread, target[1, :, None] / MAX_GAIN).clamp(min=1e-9)
        moved = self.from_lms @ (self.from_lab @ (centred * gain + target[0, :, None])).exp()
        return moved.clamp(0, 255).reshape(rgb.shape), torch.cat([mean, spread], 2).transpose(1, 2)
