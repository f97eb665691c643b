"""What methods are made of: memories, heads, queries and class models."""
