"""`SegmentationDataset`, and what it is made of."""
