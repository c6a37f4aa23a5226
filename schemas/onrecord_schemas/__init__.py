"""What is said: plans, commands, events and packets."""
