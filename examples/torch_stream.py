"""Uses a CUDA tensor on the current stream, without copying it or waiting for the GPU."""

import torch

import hotloop as hl

with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.rand(1000, 64, device="cuda")
    distances = hl.cdist(x, x, "canberra")  # the result is a CUDA tensor
    nearest = distances.argmin(dim=1)
    print(distances.device, nearest[:3].tolist())
