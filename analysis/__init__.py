"""Analyses read a model and return a frozen result."""
