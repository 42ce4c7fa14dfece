"""The FP8 logits of a sparse-attention indexer. README.md describes the suite."""
