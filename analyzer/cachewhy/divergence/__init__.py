"""Where two prompts part, and what kind of change it is."""
