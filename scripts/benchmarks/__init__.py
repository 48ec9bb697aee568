"""The parts of ``benchmark.py``. It imports nothing heavy, since a child's peak memory starts at its parent's."""
