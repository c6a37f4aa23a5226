"""The worker: takes run requests from a Redis consumer group, and judges each in a limited subprocess."""
