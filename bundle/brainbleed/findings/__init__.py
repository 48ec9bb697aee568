"""From a mask to lesions and their measurements."""
