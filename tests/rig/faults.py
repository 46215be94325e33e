"""Runs the built-in suites on CPU torch, sound and with planted faults. It prints how each ended, as JSON.

What only a GPU can run has a stand-in here: these cases test the suites, and not the libraries.
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import torch
import torch.fx.experimental.symbolic_shapes  # autograd would import it in each child, which takes a second.
import torch.sparse
from torch.nn import functional

RECIPES = Path(sys.argv[1])
sys.path.insert(0, str(RECIPES / "torch"))


def module(name, **contents):
    sys.modules[name] = made = ModuleType(name)
    vars(made).update(contents)
    return made


def wrong(owner, name):
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: real(*arguments, **options) * 1.2)


def wrong_gradient(owner, name):
    def same_value(result):
        return result.detach() + (result - result.detach()) * 1.2

    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: same_value(real(*arguments, **options)))


def flash(query, key, value, causal):
    heads_first = (part.transpose(1, 2) for part in (query, key, value))
    return functional.scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)


def linear(*sizes, params_dtype, **options):
    return torch.nn.Linear(*sizes, dtype=params_dtype, **options)


def no_backend(*arguments, **options):
    raise ValueError("No dot product attention backend is available")


def no_learning():
    torch.autograd.grad = lambda loss, parameters: [torch.zeros_like(parameter) for parameter in parameters]


def in_bfloat16_only():
    attention.flash_attn_func = lambda q, k, v, causal: (
        flash(q, k, v, causal) * (1.2 if q.dtype == torch.bfloat16 else 1)
    )


attention = module("flash_attn", flash_attn_func=flash)
engine = module(
    "transformer_engine.pytorch",
    Linear=linear,
    DotProductAttention=lambda *sizes, **options: lambda *parts: flash(*parts, causal=True).flatten(2),
)
module("transformer_engine", pytorch=engine)
operators = module(
    "torchvision.ops",
    nms=lambda boxes, scores, limit: scores.argsort(descending=True)[:2],
    roi_align=lambda images, boxes, size, **options: functional.interpolate(images, size, mode="bilinear"),
    deform_conv2d=lambda images, offsets, kernels: torch.conv2d(images, kernels),
)
module("torchvision", ops=operators)
sparse = torch.sparse.SparseSemiStructuredTensorCUSPARSELT
sparse.from_dense = lambda dense: dense

FAULTS = {
    "torch_numerics": {
        "matmul in": lambda: wrong(torch, "matmul"),
        "the gradient of matmul": lambda: wrong_gradient(torch, "matmul"),
        "convolution in": lambda: wrong(functional, "conv2d"),
        "the gradient of convolution": lambda: wrong_gradient(functional, "conv2d"),
        "autograd differs": lambda: wrong_gradient(torch, "tanh"),
    },
    "torch_sparse": {"2:4 sparse matmul": lambda: wrong(sparse, "from_dense")},
    "torch_training": {"the loss did not fall": no_learning},
    "torch_all_reduce": {"the all-reduce of": lambda: setattr(torch.distributed, "all_reduce", lambda values: None)},
    "flash_attn_reference": {
        "full attention with 64 features in torch.float16": lambda: wrong(attention, "flash_attn_func"),
        "full attention with 64 features in torch.bfloat16": in_bfloat16_only,
        "causal attention": lambda: setattr(attention, "flash_attn_func", lambda *parts, causal: flash(*parts, False)),
        "the gradient of": lambda: wrong_gradient(attention, "flash_attn_func"),
    },
    "transformer_engine_layer": {
        "a linear layer": lambda: wrong(functional, "linear"),
        "it does not take the stack's": lambda: setattr(engine, "DotProductAttention", no_backend),
        "attention is off": lambda: wrong(functional, "scaled_dot_product_attention"),
    },
    "torchvision_operators": {
        "nms keeps": lambda: setattr(operators, "nms", lambda boxes, scores, limit: scores.argsort(descending=True)),
        "roi_align": lambda: wrong(operators, "roi_align"),
        "deform_conv2d": lambda: wrong(operators, "deform_conv2d"),
    },
    "flash_attn_time": {},
}


def ending(script, plant):
    """What it wrote to standard error if it failed, and else None. Forked, since importing torch is slow."""
    with tempfile.TemporaryFile("w+") as said:
        if (child := os.fork()) == 0:
            os.dup2(said.fileno(), 2)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            try:
                plant()
                runpy.run_path(str(next(RECIPES.glob(f"*/{script}.py"))))
                os._exit(0)
            except BaseException as error:
                print(error, file=sys.stderr, flush=True)
                os._exit(1)
        failed = os.waitpid(child, 0)[1]
        said.seek(0)
        return said.read() if failed else None


os.environ.update(
    MODULE="flash_attn", BACKWARD="1", CIGEN_PACKAGES='{"flash-attn": "2.8.3"}', CIGEN_BENCH_OUTPUT=os.devnull
)
torch.set_num_threads(1)
print(
    json.dumps(
        {
            script: {words: ending(script, plant) for words, plant in {"": lambda: None, **faults}.items()}
            for script, faults in FAULTS.items()
        }
    )
)
