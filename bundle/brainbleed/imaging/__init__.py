"""A scan, its grids and their resampling, and the intensity scale."""
