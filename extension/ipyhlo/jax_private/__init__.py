"""A facade over all private JAX API, and the differences between the JAX versions that we support.

Start at `staging.py`. Never import jax.extend or Pallas in the user's process. Both add a setting to the key of JAX's
caches, so that every warm function compiles again.
"""

from __future__ import annotations

import importlib.util
import os

import jax
from jax._src import source_info_util

from ipyhlo.errors import PACKAGES

DUMPS_SORT_CONFIGS = jax.__version_info__ >= (0, 12)
LOCATES_BACKWARD_RULES = jax.__version_info__ >= (0, 12, 2)  # before, a custom_vjp's ops have the line of its call

# Ops are located at the user's frames, as they would be under plain jax.jit.
for _package in PACKAGES:
    if (_spec := importlib.util.find_spec(_package)) and _spec.origin:
        source_info_util.register_exclusion(os.path.dirname(_spec.origin) + os.sep)
