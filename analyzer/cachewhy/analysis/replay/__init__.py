"""Walks requests in time order through a model of the provider's cache."""
