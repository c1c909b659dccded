"""Bit diffusion on voxel grids. Stopped and run again, it ends with the very same weights.

torchrun --nproc-per-node=2 scripts/train_voxels.py out/terrain --checkpoint out/model.pt
"""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed, nn

from shardmill.readers import Loader, VoxelDataset


class Denoiser(nn.Module):
    """Predicts clean bits from noisy ones and the share of signal in them."""

    def __init__(self, bits, width=32):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv3d(bits + 1, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv3d(width, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv3d(width, bits, 1),
        )

    def forward(self, noisy, signal):
        return self.layers(torch.cat([noisy, signal.expand_as(noisy[:, :1])], 1))


def main(options):
    cuda = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if cuda else "cpu")
    if cuda:
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if cuda else "gloo")

    dataset = VoxelDataset(options.dataset)
    loader = Loader(dataset, options.batch_size, seed=0, device=device)
    torch.manual_seed(0)
    model = Denoiser(dataset.bit_length).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
    parts, done = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint, map_location=device)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        print(f"Resuming at step {(done := saved['step'])}")
    network = nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model

    for step, batch in zip(range(done + 1, options.steps + 1), loader.repeat(), strict=False):
        # The noise is keyed by step and rank, so no generator's state needs saving.
        torch.manual_seed(step * loader.world_size + loader.rank)
        bits = batch["voxels"]
        angle = torch.rand(len(bits), 1, 1, 1, 1, device=device) * torch.pi / 2
        noisy = angle.cos() * bits + angle.sin() * torch.randn_like(bits)
        errors = (network(noisy, angle.cos()) - bits).square().flatten(1).mean(1)
        loss = (errors * ~batch["__pad__"]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if loader.rank == 0 and (step % 50 == 0 or step == options.steps):
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**state, "step": step}, temporary := f"{options.checkpoint}.new")
            os.replace(temporary, options.checkpoint)
            print(
                f"step {step}: loss {loss.item():.3f}, waiting "
                f"{loader.stats()['wait_fraction']:.0%}"
            )

    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--checkpoint", type=Path, default=Path("voxel-model.pt"))
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=8)
    main(parser.parse_args())
