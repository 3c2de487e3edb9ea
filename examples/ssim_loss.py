"""Learns to restore a photograph with an SSIM loss, and times it beside PyTorch's own code.

Usage: ssim_loss.py [DEVICE] [STEPS]
"""

import sys
import time

import torch
from skimage import data
from torch.nn.functional import conv2d

import hotloop.torch as ht

SIGMA, RADIUS = 1.5, 5
device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 50
torch.manual_seed(0)
clean = torch.as_tensor(data.astronaut(), device=device).permute(2, 0, 1).contiguous() / 255
noisy = clean + 0.1 * torch.randn_like(clean)
taps = torch.exp(-((torch.arange(-RADIUS, RADIUS + 1, device=device) / SIGMA) ** 2) / 2)
taps /= taps.sum()


def blur_with_hotloop(planes):
    return ht.gaussian_filter(planes, SIGMA, truncate=RADIUS / SIGMA, axes=(1, 2), mode="constant")


def blur_with_torch(planes):
    count = len(planes)
    across = conv2d(planes, taps.expand(count, 1, 1, -1), padding=(0, RADIUS), groups=count)
    return conv2d(across, taps[:, None].expand(count, 1, -1, 1), padding=(RADIUS, 0), groups=count)


def ssim(blur, x, y):
    mean_x, mean_y, xx, yy, xy = blur(torch.cat([x, y, x * x, y * y, x * y])).chunk(5)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (xy - product) + 0.03**2) / (xx + yy - squares + 0.03**2)
    return (brightness * structure).mean()


def train(name, blur):
    """The model is a 5 x 5 filter for each channel, which starts as the identity."""
    weights = torch.zeros(3, 5, 5, device=device)
    weights[:, 2, 2] = 1
    optimizer = torch.optim.Adam([weights.requires_grad_()], lr=0.02)
    for step in range(steps + 1):
        restored = ht.correlate(noisy, weights / weights.sum((1, 2), keepdim=True), axes=(1, 2))
        similarity = ssim(blur, restored, clean)
        optimizer.zero_grad()
        (1 - similarity).backward()
        optimizer.step()
        if step == 0:  # which loads the kernels
            first, began = similarity.item(), time.perf_counter()
    last = similarity.item()
    each = (time.perf_counter() - began) / steps
    print(f"{name}: SSIM {first:.4f} to {last:.4f} at {1000 * each:.2f} ms a step")


train("hotloop", blur_with_hotloop)
train("PyTorch", blur_with_torch)
