"""What the pages show of stored prompts and of the model of the cache. No other part of the app reaches into those."""
