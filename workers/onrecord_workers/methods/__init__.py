"""How a packet is computed from a plan and its evidence."""
