"""The stages of a run, which `update` calls in order."""
