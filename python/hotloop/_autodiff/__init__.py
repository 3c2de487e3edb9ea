"""What hotloop.torch and hotloop.jax share: each operation's shapes, gradients and batching.

The rules are written once, against `operation.Framework`. They only arrange arrays and call further
operations, so a framework can trace, batch and differentiate them in turn.
"""
