"""The table of models against the files of the folder."""

import importlib
import pkgutil

from inplacefix.analysis import models
from inplacefix.analysis.models import registry


def test_the_table_lists_each_file_that_defines_a_library():
    names = [module.name for module in pkgutil.iter_modules(models.__path__)]
    defining = {
        name for name in names if hasattr(importlib.import_module(f"{models.__name__}.{name}"), "LIBRARY")
    }
    assert defining == registry.MODELS.keys()
