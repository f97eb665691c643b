"""Files, formats and text: the plumbing that knows nothing of learning."""
