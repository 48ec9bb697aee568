"""Turns a result into files."""
