"""On PYTHONPATH, this makes a process take itself for another release of popout."""

import popout.version

popout.__version__ = popout.version.__version__ = "0.0.1"
