"""The same samples in the peers' own formats, each read with its quickest settings."""

import functools

import harness
import webdataset


def write_webdataset(folder, samples):
    folder.mkdir()
    with webdataset.ShardWriter(f"{folder}/%06d.tar", maxsize=64e6, verbose=0) as writer:
        for number, sample in enumerate(samples):
            writer.write({"__key__": f"{number:09d}", **sample})


def webdataset_batches(folder, batch_size, *members):
    """In this process, and batched by the pipeline itself: a DataLoader only slows it."""
    shards = sorted(map(str, folder.glob("*.tar")))
    dataset = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000)
    return dataset.decode("rgb8").to_tuple(*members).batched(batch_size)


def _pick(samples, number):
    return samples[number]


def write_litdata(folder, samples):
    import litdata

    with harness.silenced():
        pick = functools.partial(_pick, samples)
        litdata.optimize(
            pick,
            [*range(len(samples))],
            str(folder),
            chunk_bytes="64MB",
            num_workers=1,
            start_method="fork",
        )


def litdata_batches(folder, batch_size):
    import litdata

    dataset = litdata.StreamingDataset(str(folder), shuffle=True)
    return litdata.StreamingDataLoader(dataset, batch_size=batch_size, num_workers=0)
