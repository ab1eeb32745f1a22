"""Whether memory and the cost of an upload grow, as small photos pour into one listing of a local stack."""

import click

from benchmarks.load import throwaway_service
from benchmarks.sizing import cpu_seconds, megabytes
from shutterline.output import print_table
from tests.faults.workload import pictures

WATCHED = ("api", "worker", "decoders", "kafka", "redis")


@click.command(help=__doc__)
@click.option("--photos", default=50_000, show_default=True)
@click.option("--steps", default=5, show_default=True, help="How many times to measure along the way.")
def main(photos: int, steps: int) -> None:
    small, rows = pictures(), []
    with throwaway_service() as load:

        def pour(numbers: range, listing: str) -> float:
            """CPU milliseconds a photo, over the whole stack."""
            before = cpu_seconds(load.stack)
            load.run(lambda n: load.upload(listing.format(n // 50), small[n % len(small)], n), numbers)
            load.drain()
            spent = sum(used for name, used in cpu_seconds(load.stack, before).items() if name != "supervisor")
            return 1000 * spent / len(numbers)

        def note(size: str, cost: float, listing: str) -> None:
            held, read = megabytes(load.stack), load.median_ms(f"/v1/listings/{listing}/covers")
            rows.append([size, f"{cost:.1f}", f"{read:.1f}", *(f"{held[name]:.0f}" for name in WATCHED)])
            click.echo(" ".join(rows[-1]), err=True)

        note("50", pour(range(1000), "small-{}"), "small-0")
        for step in range(steps):
            end = photos * (step + 1) // steps
            note(f"{end:,}", pour(range(photos * step // steps, end), "large"), "large")
    print_table(
        ["Photos in the listing", "CPU ms an upload", "Reading covers, ms", *(f"{n} MB" for n in WATCHED)], rows
    )


if __name__ == "__main__":
    main()
