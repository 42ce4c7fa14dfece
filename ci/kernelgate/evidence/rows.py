"""One row of a throughput table: the raw samples of two arms."""

from statistics import median

from kernelgate.evidence.cell import Record


class Samples(Record):
    arm: str
    route: str | None  # None: nothing proves which kernels ran
    seconds: tuple[float, ...]

    @property
    def median(self) -> float:
        return median(self.seconds)


class Row(Record):
    """Samples 2i and 2i+1 of each arm were taken in block i."""

    name: str
    baseline: Samples
    candidate: Samples
    flops: float | None = None

    @property
    def ratio(self) -> float:
        """Candidate time over baseline time: the median of the blocks' ratios, in which drift cancels."""
        a, b = self.baseline.seconds, self.candidate.seconds
        return median((b[i] + b[i + 1]) / (a[i] + a[i + 1]) for i in range(0, len(a), 2))

    @property
    def is_proven(self) -> bool:
        return self.baseline.route is not None and self.candidate.route is not None

    @property
    def tflops(self) -> float | None:
        return None if self.flops is None else self.flops / self.candidate.median / 1e12
