"""The parts of rules 1 that differ from today's. They replay stored entries, and so can never change.

Each entry also feeds today's trials, through `carry_over`, so that an old ledger goes on under the newer rules.
"""
