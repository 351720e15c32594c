"""Sizes and inputs for a model: those that a user gives, and generated ones."""
