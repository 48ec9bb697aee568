"""An output folder: whose result each of its folders holds, how it grows, and its summary."""
