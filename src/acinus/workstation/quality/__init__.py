"""What the decisions say about the model, and what they can teach the next one."""
