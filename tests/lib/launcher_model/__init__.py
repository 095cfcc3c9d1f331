"""Holds `bulkhead run` without the agent against the model of the manual in tests/kernel/walk.

The model says what the rules refuse. What Unix answers comes from a twin of the tree, on which the same user makes the
same calls unconfined.
"""
