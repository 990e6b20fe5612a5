"""Trains a small GPT-2 under autocast, and says how closely each backend follows eager's losses."""

import argparse
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS, WIDTH, HEADS, LENGTH, BATCH = 1001, 128, 2, 128, 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.merge = nn.Linear(WIDTH, WIDTH)
        up, down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), up, nn.GELU("tanh"), down)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(WORDS, WIDTH) * 0.02)
        self.places = nn.Parameter(torch.randn(LENGTH, WIDTH) * 0.02)
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        logits = F.linear(self.blocks(F.embedding(tokens, self.words) + self.places), self.words)
        return F.cross_entropy(logits[:, :-1].float().flatten(0, 1), tokens[:, 1:].flatten())


def train(backend: str, seed: int, steps: int, device: str) -> Tensor:
    """In the text, each token is one of four that the last one allows."""
    torch.compiler.reset()
    torch.manual_seed(seed)
    model, following = Model().to(device), torch.randint(WORDS, (WORDS, 4))
    text = torch.randint(WORDS, (steps, BATCH, LENGTH))
    for place in range(1, LENGTH):
        text[..., place] = following[text[..., place - 1], text[..., place] % 4]
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    forward: Any = model if backend == "eager" else torch.compile(model, backend=backend)
    step = torch.compile(optimizer.step, backend=backend) if backend == "bmm" else optimizer.step
    losses = []
    for tokens in text.to(device):
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = forward(tokens)
        loss.backward()
        step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--backends", default="bmm,inductor")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(12))
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def train_all(backend: str) -> Tensor:
        """Training magnifies any rounding, so one seed says little."""
        return torch.stack([train(backend, seed, args.steps, device) for seed in args.seeds])

    eager = train_all("eager")
    print(f"eager's loss falls from {eager[:, 0].mean():.3f} to {eager[:, -1].mean():.3f}")
    for backend in args.backends.split(","):
        gaps = (train_all(backend) - eager).abs()
        print(f"{backend} differs by {gaps.mean():.2e} in the mean, and {gaps.max():.1e} at most")


if __name__ == "__main__":
    main()
