"""The twins of the tilings in flash.h, hopper.h, pipeline.h and transposed.h: what a launch must ask for."""

from dataclasses import dataclass

from kernelgate.config.archs import ARCHS, KIB

_MBARRIER_BYTES = 128  # room for 16


def has_async_copies(arch: str) -> bool:
    return arch.startswith("sm_") and int(arch.removeprefix("sm_")) >= 80


@dataclass(frozen=True)
class Tiling:
    arch: str
    head_size: int
    rows: int

    @property
    def parts(self) -> int:
        """The waves that share 16 rows."""
        return max(1, self.head_size // (256 if has_async_copies(self.arch) else 128), 64 // self.rows)

    @property
    def threads(self) -> int:
        return self.rows // 16 * self.parts * ARCHS[self.arch].wave_size

    @property
    def keys(self) -> int:
        return 16 if self.head_size > 256 and ARCHS[self.arch].shared_bytes <= 96 * KIB else 32

    def shared_bytes(self, staged_row_bytes: int = 0) -> int:
        """`staged_row_bytes` is the size of one key in a cache that is not FP16."""
        tiles = max(self.rows, 2 * self.keys) * (self.head_size + 8) * 2
        partial_scores = self.parts * self.rows * self.keys * 4 if self.parts > 1 else 16
        return tiles + partial_scores + max(16, self.keys * staged_row_bytes)


@dataclass(frozen=True)
class Warpgroups:
    head_size: int
    keys, threads = 64, 512

    @property
    def rows(self) -> int:
        return 128 if self.head_size == 256 else 64

    def shared_bytes(self, staged_row_bytes: int = 0) -> int:
        stages, partial_scores = (2, 16) if self.head_size == 256 else (1, 2 * self.rows * self.keys * 4)
        tiles = (self.rows + 2 * stages * self.keys) * self.head_size * 2
        return tiles + partial_scores + max(16, 2 * self.keys * staged_row_bytes)


@dataclass(frozen=True)
class Pipelined:
    keys: int
    rows, threads = 128, 384

    def shared_bytes(self) -> int:
        outputs = self.rows * 128 * 2 if self.keys == 64 else KIB
        return (self.rows + 4 * self.keys) * 256 * 2 + outputs + _MBARRIER_BYTES


@dataclass(frozen=True)
class Transposed:
    rows, threads = 64, 512

    def shared_bytes(self, staged_row_bytes: int) -> int:
        tiles, scores = (self.rows + 2 * 32) * 512 * 2, 2 * 64 * self.rows * 4
        return tiles + scores + (64 + 32) * staged_row_bytes + _MBARRIER_BYTES
