"""Import Tasmanian, whose build hard-codes the directory in which it was first installed."""

import sys
from functools import cache
from pathlib import Path
from typing import Any


@cache
def import_tasmanian() -> Any:
    """Return the module `TasmanianSG`, bound to the shared libraries of the running environment."""
    import TasmanianConfig

    for attribute in ("__path_libsparsegrid__", "__path_libdream__", "__path_libcaddons__"):
        library_path = Path(sys.prefix, "lib", Path(getattr(TasmanianConfig, attribute)).name)
        if library_path.exists():
            setattr(TasmanianConfig, attribute, str(library_path))
    import TasmanianSG

    return TasmanianSG
