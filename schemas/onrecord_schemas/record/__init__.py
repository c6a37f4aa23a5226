"""What goes on record: signed commands, the events that they lead to, and checkpoints."""
