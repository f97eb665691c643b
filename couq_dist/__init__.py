"""Continual open-world learning on Ray.

`__init__.pyi` lists the public names. Each loads on first use, so that importing starts nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
