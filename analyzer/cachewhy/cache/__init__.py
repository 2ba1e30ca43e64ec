"""The one model of a provider's prompt cache. Diagnoses, savings, plans and checks all run it."""
