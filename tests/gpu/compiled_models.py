"""Trains a model for a step through torch.compile, and compares it with eager PyTorch. test_inductor.py runs it."""

import copy
import sys

import torch
import triton
import triton.language as tl
from torch import nn
from torch._inductor.async_compile import AsyncCompile
from torch.nn import functional
from triton.language.extra.libdevice import tanh

WIDTH, HEADS, TOKENS, WORDS = 64, 4, 48, 100


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)])
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, words):
        x = self.embed(words)
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(TOKENS, TOKENS, dtype=torch.bool, device=x.device).triu(1)
        weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.mix((weights @ v).transpose(1, 2).flatten(2))
        x = x + self.mlp(self.norms[1](x))
        return functional.cross_entropy(self.head(x).flatten(0, 1), words.roll(-1, 1).flatten())


@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 512}, num_warps=8)], key=["n"])
@triton.jit
def squash(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tanh(tl.load(x + i, mask=i < n)), mask=i < n)


class WithUserKernel(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(TOKENS))

    def forward(self, words):
        x = words / WORDS
        out = torch.empty_like(x)
        squash[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel())
        return (out * self.scale).sum()


def main(model_name, mode, device="cuda"):
    assert triton is sys.modules["tilery"]
    torch.manual_seed(0)
    eager = globals()[model_name]().to(device)
    model = copy.deepcopy(eager)
    compiled = torch.compile(model, mode=mode, fullgraph=True)
    if torch._inductor.config.compile_threads > 1:
        AsyncCompile.wait_pool_ready()
    for _ in range(3):  # a graph is recorded at the second step, and replayed at the third
        words, results = torch.randint(WORDS, (4, TOKENS), device=device), []
        for module, call in ((eager, eager), (model, compiled)):
            module.zero_grad()
            (loss := call(words)).backward()
            results.append({"loss": loss.item(), **{name: p.grad.clone() for name, p in module.named_parameters()}})
        torch.testing.assert_close(results[1], results[0], rtol=1e-3, atol=1e-5)


if __name__ == "__main__":
    main(*sys.argv[1:])
