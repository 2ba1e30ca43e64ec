"""How prompts are represented between ingest, the store and the analysis."""
