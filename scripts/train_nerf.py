"""A tiny NeRF, with the PSNR of one frame as it learns.

python scripts/train_nerf.py out/demo/ball.zarr
"""

import argparse

import torch
from torch import nn

from shardmill.readers import Loader, RayDataset

SAMPLES, OCTAVES = 32, 4


def render(field, rays, near, far):
    origins, directions = (rays[name].reshape(-1, 1, 3) for name in ("origins", "directions"))
    depths = torch.linspace(near, far, SAMPLES, device=origins.device)
    points = (origins + depths[:, None] * directions) / far
    angles = torch.cat([points * torch.pi * 2**octave for octave in range(OCTAVES)], -1)
    colour, density = field(torch.cat([points, angles.sin(), angles.cos()], -1)).split(3, -1)
    thickness = nn.functional.softplus(density) * 4 / SAMPLES
    weights = (1 - (-thickness).exp()) * (thickness - thickness.cumsum(1)).exp()
    return (weights * colour.sigmoid()).sum(1) + 1 - weights.sum(1)  # On white.


def main(options):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rays = RayDataset(options.dataset)
    bounds = rays.near or 2.0, rays.far or 6.0  # NeRF-synthetic's, which its files leave out.
    frame = next(iter(Loader(rays.whole_frames(options.preview_scale), 1, device=device)))
    torch.manual_seed(0)
    layers = [
        nn.Linear(3 + 6 * OCTAVES, 64),
        nn.ReLU(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, 4),
    ]
    field = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(field.parameters(), 5e-3)

    batches = Loader(rays, 1024, device=device).repeat()
    for step, batch in zip(range(options.steps + 1), batches, strict=False):
        if step % 50 == 0:
            with torch.no_grad():
                error = (render(field, frame, *bounds) - frame["rgb"].view(-1, 3)).square().mean()
            print(f"step {step}: PSNR {-10 * error.log10():.2f}")
        optimizer.zero_grad()
        (render(field, batch, *bounds) - batch["rgb"]).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--preview-scale", type=int, default=2)
    main(parser.parse_args())
