"""A key for tests of large networks. Compiling JAX's own generator once for each kernel takes a third of their time."""

import math

import jax
import jax.numpy as jnp
from jax.extend.random import define_prng_impl


def _scramble(x):
    for _ in range(2):
        x = (x ^ x >> 15) * jnp.uint32(0x9E3779B1)
    return x ^ x >> 15


def _bits(key, width, shape):
    return _scramble(key[0] + jnp.arange(math.prod(shape), dtype="uint32")).reshape(shape).astype(f"uint{width}")


_GENERATOR = define_prng_impl(
    key_shape=(1,),
    seed=lambda seed: jnp.uint32(seed)[None],
    split=lambda key, shape: _bits(~key, 32, (*shape, 1)),
    random_bits=_bits,
    fold_in=lambda key, number: _scramble(_scramble(key) ^ number),
)
KEY = jax.random.key(1, impl=_GENERATOR)
