"""Build the API reference from the docstrings: python docs/build_reference.py [FOLDER]."""

import sys
import warnings
from pathlib import Path

import pdoc

import pyg_gmembed

if __name__ == "__main__":
    public = [name for name in dir(pyg_gmembed) if name not in pyg_gmembed.__all__]
    packages = [getattr(pyg_gmembed, name) for name in public]
    for package in (pyg_gmembed, *packages):
        for name in package.__all__:  # pdoc does not see names that are imported on first use
            setattr(package, name, getattr(package, name))
    modules = [package.__name__ for package in packages]
    warnings.filterwarnings("error", module="pdoc")
    pdoc.render.configure(docformat="google")
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "site")
    pdoc.pdoc("pyg_gmembed", *modules, output_directory=folder)
