"""Flash attention straight from a block-quantised KV cache. README.md describes the suite."""
