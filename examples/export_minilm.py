"""Exports a pretrained sentence encoder, for examples/c/embed.c."""

import sys

import torch
import transformers

import bmm_jit


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2"
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self.model(ids).last_hidden_state.mean(1))


sizes = [{1: torch.export.Dim("length", max=512)}]
program = torch.export.export(
    Encoder().eval(), (torch.ones(1, 9, dtype=torch.long),), dynamic_shapes=sizes
)
bmm_jit.export(program, sys.argv[1] if len(sys.argv) > 1 else "minilm.bmm")
