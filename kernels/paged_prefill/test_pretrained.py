"""Both routes inside a real model, on real prompts. `nox -s pretrained` runs this."""

from functools import partial

import pytest

from kernelgate.testing import assert_same_tokens

from .decoder import decode
from .gpt2 import DistilGpt2
from .prefill import OFF, ON
from .reference import attention
from .test_equivalence import run

# Each prompt with what the model says next, which shows that our NumPy GPT-2 speaks English at all.
PROMPTS = {
    "months": ("January, February, March, April, May,", " June, July, August, September,"),
    "days": ("The days of the week are Monday, Tuesday, Wednesday,", " and Thursday.\n\n\n\n\n"),
    "recall-across-tiles": (
        "The build machine compiles each kernel once. The test machine loads the kernel, runs it on random inputs, "
        "and compares the result with a reference. If the two agree, the report says so, and the reviewer reads the "
        "report. On the next day the same thing happens again, word for word, as it does on every day of the year. "
        "The build machine compiles each kernel once. The test machine loads",
        " the kernel, runs it on random inputs",
    ),
}


@pytest.fixture(scope="module")
def model():
    return DistilGpt2()


@pytest.mark.parametrize(("prompt", "continuation"), PROMPTS.values(), ids=PROMPTS)
def test_greedy_tokens(device, model, prompt, continuation):
    greedy = partial(decode, model, list(model.tokenizer.encode(prompt).ids), 8)
    reference, baseline = greedy(attention), greedy(partial(run, device, OFF))
    assert model.tokenizer.decode(reference.argmax(axis=1).tolist()) == continuation
    assert_same_tokens(baseline, reference, min_margin=0.5)
    assert_same_tokens(greedy(partial(run, device, ON)), baseline)
