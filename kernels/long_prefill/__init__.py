"""FP16 chunked prefill over a long paged KV cache. README.md describes the suite."""
