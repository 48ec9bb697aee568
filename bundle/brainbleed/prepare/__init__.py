"""Turns a data set into volumes, labels and a datalist."""
