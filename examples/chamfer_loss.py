"""Bends a sphere of points into a knot with a Chamfer loss, and times it beside JAX's own code.

Usage: chamfer_loss.py [POINTS]
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import hotloop.jax as hj

STEPS = 60
count = int(sys.argv[1]) if len(sys.argv) > 1 else 8192
random = np.random.default_rng(0)
t = random.uniform(0, 2 * np.pi, count)
knot = np.c_[np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]
target = jnp.asarray(knot + random.normal(0, 0.1, knot.shape))
start = jnp.asarray(random.normal(size=(count, 3)))
start /= jnp.linalg.norm(start, axis=1, keepdims=True)


def with_hotloop(points, target):
    there, _ = hj.knn(points, target, 1, "sqeuclidean")
    back, _ = hj.knn(target, points, 1, "sqeuclidean")
    return there.mean() + back.mean()


def with_jax(points, target):
    """Differentiating the minimum itself would keep all the distances, and is slower."""
    squares = jax.lax.stop_gradient(((points[:, None] - target) ** 2).sum(-1))
    there, back = points - target[squares.argmin(1)], target - points[squares.argmin(0)]
    return (there**2).sum(-1).mean() + (back**2).sum(-1).mean()


def train(name, loss):
    @jax.jit
    def step(points, target):
        value, gradient = jax.value_and_grad(loss)(points, target)
        return points - 0.2 * jnp.clip(count * gradient, -1, 1), value

    points, first = jax.block_until_ready(step(start, target))  # compiles
    began = time.perf_counter()
    for _ in range(STEPS):
        points, last = step(points, target)
    last.block_until_ready()
    each = (time.perf_counter() - began) / STEPS
    print(f"{name}: loss {first:.4f} to {last:.4f} at {1000 * each:.2f} ms a step")


train("hotloop", with_hotloop)
train("JAX", with_jax)
