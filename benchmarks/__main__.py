"""Print the table of docs/speed.md."""

import tempfile
from pathlib import Path

import click
import torch

from benchmarks import boltzmann, classifiers, convolution, files, main_job, patches, sparse, width
from benchmarks.harness import HEADER, THREADS, Bench

SECTIONS = {
    section.__name__: section
    for section in (
        main_job.main_job,
        *(convolution.convolution, convolution.shapes, convolution.scaling),
        *(sparse.lasso, sparse.learning, sparse.pursuit),
        *(classifiers.pca, classifiers.nearest, classifiers.linear_svm),
        *(files.jpeg, patches.descriptors, patches.dictionaries, boltzmann.rbm),
        width.width,
    )
}
NEEDED = ("cifar-10-batches-bin", "101_ObjectCategories", "mnist")


@click.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    required=True,
    help=f"A folder with {', '.join(NEEDED)}.",
)
@click.option(
    "--keep", type=click.Path(exists=True, path_type=Path), help="A folder to keep the inputs in."
)
@click.argument("only", nargs=-1, type=click.Choice(list(SECTIONS)))
def main(data: Path, keep: Path | None, only: tuple[str, ...]) -> None:
    for name in NEEDED:
        if not (data / name).is_dir():
            raise click.ClickException(
                f"{data / name} is missing; docs/speed.md says how to get it"
            )
    torch.set_num_threads(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(data.resolve(), keep or Path(folder))
        print(HEADER)
        for name in only or SECTIONS:
            for line in SECTIONS[name](bench):
                print(line, flush=True)


main()
