"""What providers charge and how they cache, as dated data that users can override."""
