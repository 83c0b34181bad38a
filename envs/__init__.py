"""Games, their environments, and the record of play."""

# pandas needs this module and is loaded late, but once the main thread has ended it cannot be imported.
import concurrent.futures.thread  # noqa: F401

import lazy_loader

from . import catalogue  # noqa: F401  (registers the environment ids)

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
