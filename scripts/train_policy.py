"""Behaviour cloning: from the last two states, predict a chunk of actions.

python scripts/train_policy.py out/demo/arm --state state --action action
"""

import argparse

import torch
from torch import nn

from shardmill.readers import EpisodeDataset, Loader


def main(options):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    state, action = options.state, options.action
    window = {state: [-1, 0], action: range(options.horizon)}
    dataset = EpisodeDataset(options.dataset, window, fields=[state, action], normalize=True)
    inputs, outputs = dataset[0][state].size, dataset[0][action].size
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, outputs)).to(device)
    optimizer = torch.optim.AdamW(policy.parameters(), 3e-3)

    batches = Loader(dataset, 64, device=device).repeat()
    for step, batch in zip(range(options.steps + 1), batches, strict=False):
        predicted = policy(batch[state].flatten(1)).view_as(batch[action])
        real = ~batch[f"{action}_is_pad"]  # Steps past an episode's end teach nothing.
        loss = (predicted - batch[action])[real].abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            # A robot would be sent these: the actions in their own units.
            commands = dataset.unnormalize(action, predicted.detach())
            error = (commands - dataset.unnormalize(action, batch[action]))[real].abs().mean()
            print(f"step {step}: loss {loss.item():.3f}, mean error {error.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--state", default="state")
    parser.add_argument("--action", default="action")
    parser.add_argument("--horizon", type=int, default=16)
    parser.add_argument("--steps", type=int, default=500)
    main(parser.parse_args())
