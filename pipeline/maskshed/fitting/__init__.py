"""Fitting the parameters of `fast` to labelled clips. docs/fit.md explains it."""
