"""Pictures of where a vision transformer looks."""

import cv2
import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.retrieval.encoder import Tower
from geoloc_ros.training.data import Picture


@torch.no_grad()
def attention(tower: Tower, target: torch.Tensor, picture: Picture) -> Array:
    """(T, T): how much each patch adds to the output, by attention rollout (Abnar and Zuidema, 2020).

    The output is the class token, or for a grid encoder all patches. The tower's attention is left unfused.
    """
    transformer = next((each for each in tower.backbone.modules() if isinstance(each, VisionTransformer)), None)
    if transformer is None:
        raise InputError(f"{tower.spec.backbone} has no attention over the whole picture. Give a ViT or a DeiT.")
    layers, hooks = [], []
    for block in transformer.blocks:
        block.attn.fused_attn = False  # the fused kernel never forms the weights
        hooks.append(block.attn.attn_drop.register_forward_hook(lambda _, __, weights: layers.append(weights[0])))
    tower(torch.from_numpy(picture.rgb)[None], torch.from_numpy(picture.mask)[None], target)
    for hook in hooks:
        hook.remove()
    flow = torch.eye(layers[0].shape[-1])
    for weights in layers:
        flow = (weights.mean(0) @ flow + flow) / 2
    first = transformer.num_prefix_tokens
    outputs = flow[:first] if tower.spec.grid == 1 and first else flow[first:]
    return np.asarray(outputs.mean(0)[first:].reshape(transformer.patch_embed.grid_size).numpy())


def overlay(rgb: Array, weights: Array) -> Array:
    """The picture, and beside it the weights laid over it: blue is the least, red the most."""
    levels = cv2.normalize(cv2.resize(weights, rgb.shape[:2]), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    heat = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    return np.hstack([rgb, cv2.addWeighted(rgb, 0.5, heat, 0.5, 0)])
