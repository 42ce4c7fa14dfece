"""Asks an OpenAI-style server for a greedy completion of each line of a file, and prints one JSON record for each.

A record has the tokens and the cached-token count for equivalence, and the times for throughput.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path


def complete(number: int, prompt: str, *, model: str, length: int) -> dict[str, object]:
    request = {"model": model, "prompt": prompt, "max_tokens": length, "temperature": 0, "ignore_eos": True}
    request |= {"logprobs": 1, "stream": True, "stream_options": {"include_usage": True}, "cache_prompt": False}
    connection, started = HTTPConnection("127.0.0.1", int(os.environ["KERNELGATE_PORT"])), time.perf_counter()
    connection.request("POST", "/v1/completions", json.dumps(request), {"Content-Type": "application/json"})
    if (reply := connection.getresponse()).status != 200:
        raise SystemExit(f"the server answered {reply.status}: {reply.read().decode()}")
    tokens, arrivals, cached = [], [], None
    for event in (json.loads(line[5:]) for line in reply if line.startswith(b"data: {")):
        for logprobs in filter(None, (choice.get("logprobs") for choice in event["choices"])):
            tokens += logprobs.get("tokens") or [each["id"] for each in logprobs["content"]]  # vLLM, or llama.cpp
            arrivals.append(time.perf_counter() - started)
        details = (event.get("usage") or {}).get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens", event.get("timings", {}).get("cache_n", cached))
    if len(tokens) != length:
        raise SystemExit(f"prompt {number} gave {len(tokens)} tokens, not {length}")
    times = {"value": length / arrivals[-1], "unit": "tokens/s", "first_token_seconds": arrivals[0]}
    return {"name": f"prompt {number}", "tokens": tokens, "cached_tokens": cached, **times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--at-once", type=int, default=1)
    options = parser.parse_args()
    prompts, ask = (
        options.prompts.read_text().splitlines(),
        partial(complete, model=options.model, length=options.tokens),
    )
    with ThreadPoolExecutor(options.at_once) as pool:
        for record in pool.map(ask, range(1, len(prompts) + 1), prompts):
            print(json.dumps(record))


if __name__ == "__main__":
    main()
