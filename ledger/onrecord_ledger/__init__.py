"""What is recorded: the chain, its rules, keys, checkpoints and stores."""
