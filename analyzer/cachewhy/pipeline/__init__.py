"""The steps of a run, in order: reading_logs, history, revision, then the storing modules. `update` calls them."""
