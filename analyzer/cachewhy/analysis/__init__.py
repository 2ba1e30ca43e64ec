"""From calls to verdicts: templates, the cache replay, divergences, what-ifs and findings."""
