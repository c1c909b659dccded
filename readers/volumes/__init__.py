"""`VolumeDataset`, and what it is made of."""
