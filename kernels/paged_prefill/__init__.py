"""BF16 causal prefill attention over a paged KV cache. README.md describes the suite."""
