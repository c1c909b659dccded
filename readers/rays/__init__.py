"""`RayDataset`, and what it is made of."""
