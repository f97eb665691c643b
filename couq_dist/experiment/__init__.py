"""An experiment without Ray: its config, its plan, and one trial with its measures."""
