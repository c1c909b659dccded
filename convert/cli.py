"""The command line. It imports a converter only to run it, so that `--help` is quick."""

import json
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command goes on from the finished tasks.", err=True)
            sys.exit(130)
        except Exception as error:
            errors = sys.modules.get("shardmill.formats.errors")
            if errors is None or not isinstance(error, errors.ShardmillError):
                raise
            click.echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, errors.UsageError) else 1)


@click.group(
    cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="shardmill")
def main() -> None:
    """Convert raw training data, once, into WebDataset shards and Zarr stores.

    SRC is a file, a folder or a glob, and OUT is a folder. The exit status is 0 when done, 1 for
    bad data and 2 for bad usage.

    \b
    Example:
      convert npy2wds grids.npy out/grids
      convert validate out/grids
    """


def _converter(function: F) -> F:
    """Make a command of a converter, with the arguments and flags that all of them take."""
    command = main.command(function.__name__)(function)
    command.params += [
        click.Argument(["src"], nargs=-1, required=True),
        click.Argument(["out"]),
        click.Option(
            ["--workers"],
            type=int,
            metavar="N",
            help="Processes. Default: one a core, for large inputs.",
        ),
        click.Option(
            ["--overwrite"],
            is_flag=True,
            help="Replace the dataset in OUT once the new one is whole.",
        ),
        click.Option(
            ["--skip-bad"],
            is_flag=True,
            help="Leave out bad sources and list them, instead of stopping.",
        ),
        click.Option(
            ["--part"],
            metavar="i/N",
            help="Do a share of the work; the plain command then commits.",
        ),
        click.Option(["--quiet"], is_flag=True, help="Print only warnings and errors."),
    ]
    return function


def _run(name: str, src: tuple[str, ...], out: str, **options: Any) -> None:
    given = {
        key: value
        for key, value in options.items()
        if value is not None and value is not False and value != ()
    }
    getattr(sys.modules[__name__.rpartition(".")[0]], name)(src, out, **given)


_shard_size = click.option(
    "--shard-size", metavar="SIZE", help="The most bytes in a tar. Default: 256MB."
)


@_converter
@click.option(
    "--bits", type=int, metavar="L", help="Bits for each voxel. Default: the fewest that fit."
)
@click.option("--remap", is_flag=True, help="Renumber the ids densely, and keep the table.")
@click.option("--like", metavar="DATASET", help="Use another dataset's bits and table.")
@click.option("--compress", is_flag=True, help="Gzip each grid.")
@click.option(
    "--field",
    multiple=True,
    metavar="NAME=FILE",
    help="One more value for each grid, from .npy, .jsonl, .json or .txt.",
)
@_shard_size
def npy2wds(**options: Any) -> None:
    """Voxel grids of ids to shards of bit planes.

    Each source is a .npy or .npz (FILE.npz:/KEY) of shape (N,X,Y,Z) or (X,Y,Z).

    \b
    Example:
      convert npy2wds train.npy out/train --remap --field class=labels.npy
      convert npy2wds val.npy out/val --like out/train
    """
    _run("npy2wds", **options)


@_converter
@click.option(
    "--label", multiple=True, metavar="P", help="Integer labels: a file, a folder or a quoted glob."
)
@click.option(
    "--label-aux",
    multiple=True,
    metavar="P",
    help="Further targets of any type, such as distances.",
)
@click.option(
    "--mask", multiple=True, metavar="P", help="Masks, which are 0 where a volume is not valid."
)
@click.option(
    "--patch", metavar="SIZE", help="The crop size to choose chunks for, such as 112,112,112."
)
@click.option(
    "--axes", metavar="zyx", help="The sources' axes, in their order: z, y, x, and c for channels."
)
@click.option("--spacing", metavar="Z,Y,X", help="The size of a voxel, such as 30,4,4.")
@click.option("--unit", metavar="UNIT", help="The unit of --spacing, such as nanometer.")
@click.option("--codec", metavar="auto|none|zstd|lz4", help="Default: auto, which tries the data.")
@click.option(
    "--levels",
    type=int,
    metavar="N",
    help="Levels of the pyramid. Default: 1, the full size alone.",
)
@click.option(
    "--clip",
    metavar="LOW,HIGH",
    help="Clip images to values (-1000,400) or percentiles (0.5%,99.5%).",
)
@click.option("--normalize", metavar="zscore|minmax", help="Normalise each channel of each image.")
@click.option(
    "--dtype",
    metavar="TYPE",
    help="Cast images to this type. A value that does not fit is an error.",
)
def npy2zarr(**options: Any) -> None:
    """Images and their labels to a store of OME-Zarr volumes.

    Sources are .npy, .npz, HDF5 (FILE.h5:/KEY), TIFF, PNG, NIfTI, Zarr, or folders of slices.

    \b
    Example:
      convert npy2zarr image.npy out/em.zarr --label label.npy --patch 16,128,128
    """
    _run("npy2zarr", **options)


@_converter
@click.option(
    "--field",
    multiple=True,
    metavar="NAME=TOPIC[:PATH]",
    help="A field of each step; + joins several sources. Default: every usable topic.",
)
@click.option("--sync", metavar="TOPIC", help="A step for each message of this topic.")
@click.option("--fps", type=float, metavar="N", help="Or: N steps a second.")
@click.option("--by-index", is_flag=True, help="Or: step i takes the i-th message of each topic.")
@click.option("--clock", metavar="log|publish|header", help="The times to align by. Default: log.")
@click.option(
    "--align",
    multiple=True,
    metavar="NAME=HOW",
    help="latest (the default), next, nearest, linear or hold.",
)
@click.option("--tolerance", metavar="50ms", help="Drop the steps that have an older value.")
@click.option("--split-gap", metavar="2s", help="Begin a new episode after a longer gap.")
@click.option("--trim", metavar="START[,END]", help="Cut this long off each episode's ends.")
@click.option("--select", metavar="SLICE", help="Only these logs of each folder, such as 0:10.")
@click.option(
    "--recover", is_flag=True, help="Keep every whole message of a truncated or damaged file."
)
@click.option("--resize", metavar="HxW", help="Resize all images.")
@click.option(
    "--image-format",
    metavar="png|jpg|tiff",
    help="For raw, video and resized frames. Default: png.",
)
@click.option(
    "--quality", type=int, metavar="1-100", help="Of JPEGs that are encoded here. Default: 95."
)
@click.option(
    "--metadata",
    multiple=True,
    metavar="RECORD",
    help="Copy this metadata record into the manifest.",
)
@click.option("--task", metavar="RECORD:KEY", help="Make a field `task` of this metadata value.")
@click.option("--episode-values", metavar="CSV", help="A row of further fields for each log.")
@click.option(
    "--steps-per-sample",
    type=int,
    metavar="N",
    help="Pack small numeric steps, to save tar headers.",
)
@click.option("--config", metavar="TOML", help="Read these options from a file. Flags come first.")
@_shard_size
def mcap2wds(**options: Any) -> None:
    """MCAP robot logs to shards of time-aligned episodes.

    \b
    Example:
      convert mcap2wds logs/ out/drive --sync /pose --field accel=/imu:linear_acceleration
    """
    _run("mcap2wds", **options)


@_converter
@click.option(
    "--image-format",
    metavar="tiff|png|jpg",
    help="Default: tiff, which is lossless and the quickest to crop.",
)
@click.option("--quality", type=int, metavar="1-100", help="Of jpg. Default: 95.")
@click.option("--instances", is_flag=True, help="Store the instance ids too.")
@click.option("--coarse", is_flag=True, help="Take gtCoarse even where there is gtFine.")
@click.option(
    "--labels", metavar="auto|ids|train-ids", help="What the label files hold. Default: auto."
)
@_shard_size
def cityscapes2wds(**options: Any) -> None:
    """Cityscapes to a shard dataset for each split.

    SRC is the unpacked tree, the official zips, or TensorFlow Datasets' TFRecord files.

    \b
    Example:
      convert cityscapes2wds leftImg8bit_trainvaltest.zip gtFine_trainvaltest.zip out/city
    """
    _run("cityscapes2wds", **options)


@_converter
@click.option(
    "--image-scale", type=int, metavar="N", help="Take rgb/Nx, or shrink the images N times."
)
@click.option(
    "--background",
    metavar="white|black|R,G,B",
    help="What shows through transparency. Default: white.",
)
def rays2zarr(**options: Any) -> None:
    """Posed images to a store of pixels and cameras.

    SRC is a Nerfies capture, or a folder with transforms*.json.

    \b
    Example:
      convert rays2zarr lego/ out/lego.zarr --image-scale 2
    """
    _run("rays2zarr", **options)


@main.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--workers", type=int, metavar="N", help="Processes. Default: one a core, for large inputs."
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier index.")
@click.option("--quiet", is_flag=True, help="Print only warnings and errors.")
def index(folder: str, **flags: Any) -> None:
    """Make someone else's WebDataset tars readable, without rewriting them.

    \b
    Example:
      convert index downloads/shards
    """
    from .indexing import index_tars

    index_tars(folder, **flags)


_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@main.command()
@click.argument("path")
@click.option("--deep", is_flag=True, help="Decode everything too.")
@_json
@click.option("--workers", type=int, metavar="N", help="Threads. Default: one a core.")
def validate(path: str, deep: bool, as_json: bool, workers: int | None) -> None:
    """Check every byte of a dataset, and list all damage.

    PATH may also be anyone's WebDataset tar, or a folder of them.

    \b
    Example:
      convert validate out/train --deep
    """
    from .. import formats

    report = formats.validate(path, deep=deep, workers=workers)
    click.echo(
        json.dumps(report.to_json(), indent=2) if as_json else report,
        err=not (report.ok or as_json),
    )
    sys.exit(0 if report.ok else 1)


@main.command()
@click.argument("path")
@_json
def inspect(path: str, as_json: bool) -> None:
    """Say what a dataset holds, or what a raw source holds and how to convert it.

    \b
    Example:
      convert inspect drive.mcap
    """
    from .seeing import inspection

    facts = inspection.inspect(path)
    click.echo(json.dumps(facts, indent=2) if as_json else inspection.as_text(facts))


@main.command()
@click.argument("path")
@click.argument("out", metavar="OUT.png")
def preview(path: str, out: str) -> None:
    """Draw a picture of a dataset, to see whether the conversion is right.

    \b
    Example:
      convert preview out/train train.png
    """
    from .seeing import preview as drawing

    drawing.preview(path, out)
    click.echo(f"Wrote {out}.")
