"""A tiny segmentation network, with its mIoU on the validation split after each epoch.

python scripts/train_segmentation.py out/demo/streets --crop 48x48
"""

import argparse

import torch
from torch import nn

from shardmill.readers import Loader, SegmentationDataset


@torch.no_grad()
def mean_iou(model, loader, classes):
    confusion = 0
    for batch in loader:
        valid = batch["valid_mask"]  # False for void pixels, and for repeated filler images.
        pairs = batch["label"][valid] * classes + model(batch["image"]).argmax(1)[valid]
        confusion += pairs.bincount(minlength=classes**2).view(classes, classes)
    hits = confusion.diag()
    return (hits / (confusion.sum(0) + confusion.sum(1) - hits)).nanmean().item()


def main(options):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    train = SegmentationDataset(options.dataset, "train", crop_size=options.crop)
    batches = Loader(train, options.batch_size, device=device)
    val = Loader(SegmentationDataset(options.dataset, "val"), 2, shuffle=False, device=device)
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=4, dilation=4),
    ]
    model = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(16, len(train.classes), 1)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)

    for epoch in range(options.epochs):
        for batch in batches:
            loss = nn.functional.cross_entropy(
                model(batch["image"]), batch["label"], ignore_index=train.ignore_label
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(
            f"epoch {epoch}: loss {loss.item():.3f}, mIoU "
            f"{mean_iou(model, val, len(train.classes)):.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--crop", default="512x1024")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=10)
    main(parser.parse_args())
