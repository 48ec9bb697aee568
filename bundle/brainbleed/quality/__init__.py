"""Decides from its voxels whether a scan is one that the model can judge."""
