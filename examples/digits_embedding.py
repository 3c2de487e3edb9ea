"""Trains an embedding of handwritten digits with a Canberra loss.

Usage: digits_embedding.py [DEVICE]
"""

import sys

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import hotloop.torch as ht

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
images, labels = load_digits(return_X_y=True)  # 1,797 images of 8 x 8 pixels
parts = train_test_split(images.astype("float32") / 16, labels, random_state=0)
train, test, train_labels, test_labels = (torch.as_tensor(it, device=device) for it in parts)

torch.manual_seed(0)
# Canberra's gradient is 0 between values of opposite signs, so keep the features positive.
embed = torch.nn.Sequential(
    torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8), torch.nn.Softplus()
).to(device)


@torch.no_grad()
def accuracy():
    """The share of held-out images whose nearest training image shows the same digit."""
    _, nearest = ht.knn(embed(test), embed(train), 1, "canberra")
    return (train_labels[nearest[:, 0]] == test_labels).float().mean().item()


before = accuracy()
optimizer = torch.optim.Adam(embed.parameters(), lr=0.01)
for _ in range(200):
    # Each image in one half of the batch picks a neighbour in the other half, and is more likely
    # to pick a near one. The loss is low if that neighbour probably shows the same digit.
    queries, others = torch.randperm(len(train), device=device)[:256].chunk(2)
    distances = ht.cdist(embed(train[queries]), embed(train[others]), "canberra")
    is_same = train_labels[queries, None] == train_labels[others]
    chance = (torch.softmax(-4 * distances, dim=1) * is_same).sum(dim=1)
    loss = -torch.log(chance + 1e-6).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"held-out accuracy: {before:.3f} before training, {accuracy():.3f} after")
