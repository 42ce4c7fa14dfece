"""The arch of an AMD code object, from its target string or from its ELF header."""

import re

from kernelgate.binaries.elf import Elf

# The low byte of the header's flags, which LLVM calls EF_AMDGPU_MACH.
_CHIPS = {
    0x20: "600", 0x21: "601", 0x3A: "602",
    0x22: "700", 0x23: "701", 0x24: "702", 0x25: "703", 0x26: "704", 0x3B: "705",
    0x28: "801", 0x29: "802", 0x2A: "803", 0x3C: "805", 0x2B: "810",
    0x2C: "900", 0x2D: "902", 0x2E: "904", 0x2F: "906", 0x30: "908", 0x31: "909", 0x3F: "90a", 0x32: "90c",
    0x40: "940", 0x4B: "941", 0x4C: "942", 0x4F: "950",
    0x33: "1010", 0x34: "1011", 0x35: "1012", 0x42: "1013",
    0x36: "1030", 0x37: "1031", 0x38: "1032", 0x39: "1033", 0x3E: "1034", 0x3D: "1035", 0x45: "1036",
    0x41: "1100", 0x46: "1101", 0x47: "1102", 0x44: "1103", 0x43: "1150", 0x4A: "1151", 0x55: "1152", 0x58: "1153",
    0x48: "1200", 0x4E: "1201", 0x49: "1250", 0x5A: "1251",
    0x51: "9-generic", 0x5F: "9-4-generic", 0x52: "10-1-generic", 0x53: "10-3-generic", 0x54: "11-generic",
    0x59: "12-generic",
}  # fmt: skip
_ABI_OF_VERSION_4 = 2  # since then, two bits of the flags say whether a feature is absent, either way, off or on
_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_SETTINGS = {2: "-", 3: "+"}


def arch_in(target: str) -> str | None:
    """clang writes amdgcn-amd-amdhsa--gfx942, and Triton's LLVM writes amdgpu9.42-amd-amdhsa-unknown-gfx942."""
    return found[0] if (found := re.search(r"gfx\d.*", target)) else None


def arch_of_header(elf: Elf) -> str:
    if (number := elf.flags & 0xFF) not in _CHIPS:
        return f"amdgcn-{number:#x}"
    settings = {name: _SETTINGS.get(elf.flags >> shift & 3) for name, shift in _FEATURE_SHIFTS.items()}
    features = [f":{name}{sign}" for name, sign in settings.items() if sign and elf.abi >= _ABI_OF_VERSION_4]
    return f"gfx{_CHIPS[number]}{''.join(features)}"
