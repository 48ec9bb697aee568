"""The server behind ``brainbleed review``."""
