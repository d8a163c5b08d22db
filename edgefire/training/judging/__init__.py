"""Training the second look: its crops, its teacher, and the distillation."""
