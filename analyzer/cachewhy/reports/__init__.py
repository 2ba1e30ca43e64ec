"""Words the jobs' results as documents, and renders those for a terminal, as Markdown or as HTML."""
