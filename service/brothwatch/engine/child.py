"""How every worker process begins: it runs the `main` of the module that its argument names."""

import gc
import sys
from contextlib import suppress
from importlib import import_module

if __name__ == "__main__":
    # Half of the start would go on searching the libraries for garbage.
    gc.set_threshold(20_000)
    # A terminal sends Ctrl-C to the service's children too, and a killed service hears no answer.
    with suppress(KeyboardInterrupt, BrokenPipeError):
        import_module(sys.argv[1]).main()
    gc.freeze()
