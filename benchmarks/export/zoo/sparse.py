"""Models that gather and scatter: experts, recommendation, graphs and point clouds."""

import torch
from torch import Tensor, nn

from benchmarks.export.onnx_export import Input
from benchmarks.export.zoo.architecture import Architecture, Zoo, signal


def perceptron(first: int, hidden: int, last: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(first, hidden), nn.ReLU(), nn.Linear(hidden, last))


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(512, 8)
        self.experts = nn.ModuleList(perceptron(512, 1024, 512) for _ in range(8))

    def forward(self, x: Tensor) -> Tensor:
        weights, chosen = self.router(x).softmax(1).topk(2)
        y = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            y = y.scatter_add(0, rows[:, None].expand(-1, 512), expert(x[rows]) * weights[rows, ranks, None])
        return y


class Dlrm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(2000, 64) for _ in range(26))
        self.bottom = perceptron(13, 256, 64)
        self.top = perceptron(64 + 27 * 13, 512, 1)
        self.register_buffer("pairs", torch.tril_indices(27, 27, -1))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        x = self.bottom(dense)
        features = torch.stack([x, *(table(ids[:, k]) for k, table in enumerate(self.tables))], 1)
        products = torch.bmm(features, features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([x, products], 1)).sigmoid()


class GraphAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(128, 128)
        self.scores = nn.Linear(128, 2)

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        x = self.projection(nodes)
        scores = self.scores(x)
        weights = nn.functional.leaky_relu(scores[edges[0], 0] + scores[edges[1], 1]).exp()
        totals = torch.ones_like(scores[:, 0]).scatter_add(0, edges[1], weights)
        messages = x[edges[0]] * (weights / totals[edges[1]])[:, None]
        return torch.zeros_like(x).scatter_add(0, edges[1, :, None].expand(-1, 128), messages)


def dlrm() -> Architecture:
    dense, ids = torch.randn(256, 13), torch.randint(2000, (256, 26))
    return Architecture(Dlrm(), {"dense": Input(dense, {0: "batch"}), "ids": Input(ids, {0: "batch"})})


def graph_attention() -> Architecture:
    nodes, edges = torch.randn(2700, 128), torch.randint(2700, (2, 10000))
    return Architecture(GraphAttention(), {"nodes": Input(nodes, {0: "n"}), "edges": Input(edges, {1: "e"})})


def pointnet() -> Architecture:
    model = nn.Sequential(nn.Conv1d(3, 64, 1), nn.ReLU(), nn.Conv1d(64, 128, 1), nn.ReLU(), nn.Conv1d(128, 1024, 1))
    return Architecture(model, signal(1, 3, 1024, axis=2), lambda model, x: model(x).amax(2))


ZOO: Zoo = {
    "experts": lambda: Architecture(Experts(), signal(128, 512, axis=0)),
    "dlrm": dlrm,
    "graph-attention": graph_attention,
    "pointnet": pointnet,
}
