"""What a process of Gateseal's own does before it loads anything. The Python API never does."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def spare_the_collector() -> None:
    """Nearly all that loading makes stays in use, yet searching it took a quarter of a hook's time.

    Half of that was at exit. Nothing relies on it then, since the stores close themselves.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
