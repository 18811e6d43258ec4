"""See what the compiler does to a JAX program, pass by pass. In a notebook, start with `%load_ext ipyhlo`.

`__init__.pyi` lists the public names. They are imported on first use, so that loading the extension does not wait for
JAX.
"""

import pkgutil
from typing import Any

import lazy_loader

from ipyhlo.jaxlib_private import registrations

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
registrations.watch()


def load_ipython_extension(shell: Any) -> None:
    pkgutil.resolve_name("ipyhlo_magics:register")(shell)
