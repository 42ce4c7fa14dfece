"""The FP16 attention that long_prefill and quant_attention share: its loop, its tiling and its reference."""
