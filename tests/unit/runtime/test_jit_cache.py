import sys
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

import hpcuq
import hpcuq.sampling.driver
from hpcuq.runtime.jit_cache import compute_cache_key, find_kernel_sources, get_cache_directory

REACHED_SOURCES = {
    "runtime/jit_cache.py": "",
    "new/kernels.py": (
        "from package.runtime.jit_cache import kernel\n"
        "from package.constants import SCALE\n"
        "from package.helpers import (\n    submodule,\n)\n"
        "import package.dotted\n"
        "from . import sibling\n"
        "def compile_kernel():\n    from ..lazy import OFFSET\n"
    ),
    "new/sibling.py": "",
    "constants.py": "from package.transitive import SCALE\n",
    "transitive.py": "import numpy\nimport package.constants\n",
    "helpers/__init__.py": "",
    "helpers/submodule.py": "",
    "dotted.py": "",
    "lazy.py": "",
}
UNREACHED_SOURCES = {
    "caller.py": "from package.new.kernels import compile_kernel\n",
    "helpers/unrelated.py": "",
}


@pytest.fixture
def package_directory(tmp_path):
    for name, source in (REACHED_SOURCES | UNREACHED_SOURCES).items():
        path = tmp_path / "package" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return tmp_path / "package"


@pytest.mark.parametrize("name", REACHED_SOURCES | UNREACHED_SOURCES)
def test_an_edit_changes_the_key_only_if_a_kernel_reaches_the_file(name, package_directory):
    original_key = compute_cache_key(package_directory)
    with (package_directory / name).open("a") as file:
        file.write("EDITED = True\n")
    assert (compute_cache_key(package_directory) != original_key) == (name in REACHED_SOURCES)


def test_the_key_does_not_depend_on_the_installation_directory(package_directory, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    copied_directory = package_directory.copy_into(tmp_path / "elsewhere")
    assert compute_cache_key(copied_directory) == compute_cache_key(package_directory)


def test_every_kernel_of_the_package_is_covered_and_cached_under_the_key():
    package_directory = Path(hpcuq.__file__).parent
    sources = find_kernel_sources(package_directory)
    modules = [module for name, module in sys.modules.items() if name.startswith("hpcuq.")]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    assert kernels
    for kernel in kernels:
        assert Path(kernel.py_func.__code__.co_filename) in sources
        assert kernel.stats.cache_path.startswith(get_cache_directory())
    assert package_directory / "study" / "priors.py" in sources  # kernels compile in its family constants
