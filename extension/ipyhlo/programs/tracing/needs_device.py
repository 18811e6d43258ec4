"""Explain the error from library code that cannot be traced without its device, such as cuDNN attention."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

from ipyhlo.errors import CompileError

_ASKING_FOR_CUDNN = ("check_cudnn_version", "check_compute_capability", "is_cuda_compute_capability_equal")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, SystemError) as error:
        frames = (frame for frame, _ in traceback.walk_tb((error.__cause__ or error).__traceback__))
        if not any(frame.f_code.co_name in _ASKING_FOR_CUDNN for frame in frames):
            raise
        raise CompileError(
            "cuDNN attention needs a real GPU with cuDNN, even to be traced, so no target can stand in for one. "
            'Use implementation="xla" here, or capture the program on the GPU with `ipyhlo run`.'
        ) from None
